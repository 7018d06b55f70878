//! `zmcp login` and `logout`.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use reqwest::header::AUTHORIZATION;
use tokio::runtime::Builder;
use zmcp_client::{
    InteractiveClient, Options, ResponseTimeout, Target,
    oauth::{Account, SignIn},
};
use zmcp_config::{Config, Endpoint, UpstreamConfig};

use super::{arguments::Sources, block_on, say};
use crate::app::Survey;

#[derive(Args)]
pub struct Login {
    /// The upstream's name. `logout` also takes a server's URL
    name: String,
    #[command(flatten)]
    sources: Sources,
}

pub fn login(Login { name, sources }: Login) -> Result<ExitCode> {
    let config = Config::load(&sources.into_overrides())?;
    block_on(Builder::new_current_thread(), async {
        sign_in(&name, &config).await?;
        // This also fills the cache, so that the next client gets the tools at once.
        let survey = Survey::of(config, Some(std::slice::from_ref(&name))).await;
        let upstream = survey.upstream(&name).context("its table is gone")?;
        if let Some(failure) = upstream.failure() {
            bail!(
                "you are signed in to `{name}`, but it cannot be used: {}",
                failure.reason
            );
        }
        say(format!(
            "Signed in to `{name}`. Tools: {}.",
            upstream.offer().tools.len()
        ))?;
        Ok(ExitCode::SUCCESS)
    })
}

pub async fn sign_in(name: &str, config: &Config) -> Result<()> {
    let table = table(name, config)?;
    let Endpoint::Web {
        url,
        headers,
        transport,
    } = table.endpoint().map_err(|reason| anyhow!(reason))?
    else {
        bail!("`{name}` is a program, and only a server with a `url` has a sign-in");
    };
    ensure!(
        !headers.contains_key(AUTHORIZATION),
        "`{name}` has an `Authorization` header, which is used in place of a sign-in; remove that first"
    );
    let account = Account::new(&url, &config.places.secrets.tokens());
    let sign_in = SignIn::new(account.clone(), table.oauth.clone());
    let target = Target::Url {
        url,
        headers,
        transport,
        cookies: table.cookies.then(Default::default),
        account: Some(account),
    };
    let timeout = ResponseTimeout {
        time: table.connect_timeout.0,
        setting: Some("its `connect_timeout`"),
    };
    // The server's own refusal says best where to sign in, and with which scopes.
    let client =
        InteractiveClient::connect(&target, Options::new(timeout), false, Some(sign_in)).await?;
    let signed_in = async {
        client.tools().await?;
        client.sign_in_again().await
    };
    let outcome = signed_in.await;
    client.close().await;
    outcome.with_context(|| format!("cannot sign in to `{name}`"))
}

pub fn logout(Login { name, sources }: Login) -> Result<ExitCode> {
    let config = Config::load(&sources.into_overrides())?;
    let url = zmcp_config::web_url(&name).or_else(|_| match table(&name, &config)?.endpoint() {
        Ok(Endpoint::Web { url, .. }) => Ok(url),
        _ => Err(anyhow!("`{name}` has no `url`")),
    })?;
    let had_tokens = Account::new(&url, &config.places.secrets.tokens()).forget()?;
    say(if had_tokens {
        "The stored tokens are deleted."
    } else {
        "There are no stored tokens for it."
    })?;
    Ok(ExitCode::SUCCESS)
}

fn table<'a>(name: &str, config: &'a Config) -> Result<&'a UpstreamConfig> {
    (config.upstreams.get(name)).with_context(|| {
        format!(
            "there is no upstream `{name}`; there are {:?}",
            Vec::from_iter(config.upstreams.keys())
        )
    })
}
