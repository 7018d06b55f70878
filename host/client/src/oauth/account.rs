//! The user's tokens for one server. Several processes share them, through their file.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig,
};
use url::Url;
use zmcp_common::{
    os::{self, Fingerprint},
    web,
};

use super::{
    Challenge,
    store::{TokenFile, Tokens},
};
use crate::RequestError;

pub struct Account {
    pub(super) url: Url,
    pub(super) file: TokenFile,
    /// The file as it was last read, and its fingerprint from just before.
    known: Mutex<(Option<Tokens>, Option<Fingerprint>)>,
    /// Whether the user is there to sign in, which is the cure for any refresh that fails.
    pub(super) is_attended: AtomicBool,
    /// Makes the requests that are refused together wait for one renewal.
    renewing: tokio::sync::Mutex<()>,
}

/// rmcp's state for one flow, which starts with the discovery of the authorization server.
pub(super) struct Flow {
    pub manager: AuthorizationManager,
    #[cfg_attr(not(feature = "terminal"), expect(dead_code))]
    pub metadata: AuthorizationMetadata,
    /// Where `manager` leaves the tokens that it gets.
    pub credentials: InMemoryCredentialStore,
}

impl Account {
    /// `folder` holds the tokens for all servers.
    pub fn new(url: &Url, folder: &Path) -> Arc<Self> {
        Arc::new(Self {
            url: url.clone(),
            file: TokenFile::new(folder, url),
            known: Mutex::default(),
            is_attended: AtomicBool::new(false),
            renewing: tokio::sync::Mutex::default(),
        })
    }

    /// The values to hide in whatever the server sends.
    pub fn secrets(&self) -> Vec<String> {
        let tokens = self.known.lock().0.clone().into_iter();
        tokens
            .flat_map(|own| [Some(own.access_token), own.refresh_token, own.client_secret])
            .flatten()
            .collect()
    }

    /// Deletes the tokens, and returns whether there were any. Blocks.
    pub fn forget(&self) -> std::io::Result<bool> {
        self.file.remove()
    }

    /// Returns the token to send, if the user has signed in.
    pub(crate) async fn token(self: &Arc<Self>) -> Result<Option<String>, RequestError> {
        let (mut tokens, fingerprint) = self.known.lock().clone();
        // The user may have signed out, or signed in as someone else.
        if fingerprint != self.file.fingerprint() {
            tokens = self.read().await.map_err(not_sent)?;
        }
        match tokens {
            Some(tokens) if tokens.has_expired() => {
                let expired = Challenge {
                    refused_token: Some(tokens.access_token),
                    ..Challenge::default()
                };
                self.renew(&expired).await
            }
            tokens => Ok(tokens.map(|tokens| tokens.access_token)),
        }
    }

    /// Returns a token other than the refused one, if one can be had without the user.
    pub(crate) async fn renew(
        self: &Arc<Self>,
        challenge: &Challenge,
    ) -> Result<Option<String>, RequestError> {
        let (account, challenge) = (self.clone(), challenge.clone());
        // In a task of its own, since cancelling a refresh could lose the only good refresh token.
        let renewing = tokio::spawn(async move { account.renew_under_lock(&challenge).await });
        (renewing.await.map_err(|error| not_sent(error.into()))?).map_err(not_sent)
    }

    async fn renew_under_lock(&self, challenge: &Challenge) -> Result<Option<String>> {
        let _renewing = self.renewing.lock().await;
        if self.read().await?.is_none() {
            return Ok(None);
        }
        let _lock = self.lock().await?;
        let Some(mut tokens) = self.read().await? else {
            return Ok(None);
        };
        // Another request or another process may have renewed it already.
        if Some(&tokens.access_token) != challenge.refused_token.as_ref() && !tokens.has_expired() {
            return Ok(Some(tokens.access_token));
        } else if !challenge.missing_scopes.is_empty() {
            // Only the user can grant more, and `zmcp login` will ask for these.
            tokens
                .scopes
                .extend(challenge.missing_scopes.iter().cloned());
            return self.write(tokens).await.map(|()| None);
        } else if tokens.refresh_token.is_none() {
            return Ok(None);
        }
        let renewed = match self.refresh(&tokens, challenge).await {
            Err(_) if self.is_attended.load(Relaxed) => return Ok(None),
            refreshed => {
                refreshed.context("cannot refresh the token, so it may take `zmcp login`")?
            }
        };
        let token = renewed.as_ref().map(|renewed| renewed.access_token.clone());
        // A refresh token that was refused is not tried again.
        tokens.refresh_token = None;
        self.write(renewed.unwrap_or(tokens)).await.map(|()| token)
    }

    /// Returns `None` if the user has to sign in again.
    async fn refresh(&self, old: &Tokens, challenge: &Challenge) -> Result<Option<Tokens>> {
        let mut flow = self.discover(challenge).await?;
        let mut client = OAuthClientConfig::new(&old.client_id, self.url.as_str());
        client.client_secret.clone_from(&old.client_secret);
        flow.manager.configure_client(client)?;
        flow.credentials.save(old.to_credentials()).await?;
        match flow.manager.refresh_token().await {
            Ok(_) => Ok((flow.credentials.load().await?)
                .and_then(|new| Tokens::from_credentials(new, old.client_secret.clone()))),
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            // Servers also refuse with codes such as `invalid_client`, `invalid_token` and `invalid_request`.
            Err(AuthError::TokenRefreshFailed(reason))
                if reason.contains("invalid_") || reason.contains("_client") =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn discover(&self, challenge: &Challenge) -> Result<Flow> {
        web::use_ring();
        // A company's servers often have private addresses. Loopback and link-local ones stay refused.
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        let credentials = InMemoryCredentialStore::new();
        manager.set_credential_store(credentials.clone());
        let found = manager.resolve_metadata_from_challenge(challenge.header.as_deref());
        let metadata = found.await?.metadata;
        manager.set_metadata(metadata.clone());
        Ok(Flow {
            manager,
            metadata,
            credentials,
        })
    }

    pub(super) async fn lock(&self) -> Result<std::fs::File> {
        let file = self.file.clone();
        (os::blocking(move || file.lock()).await).context("cannot lock the stored tokens")
    }

    pub(super) async fn read(&self) -> Result<Option<Tokens>> {
        let file = self.file.clone();
        let (fingerprint, tokens) = os::blocking(move || (file.fingerprint(), file.read())).await;
        let tokens = tokens?;
        *self.known.lock() = (tokens.clone(), fingerprint);
        Ok(tokens)
    }

    pub(super) async fn write(&self, tokens: Tokens) -> Result<()> {
        self.known.lock().0 = Some(tokens.clone());
        let file = self.file.clone();
        os::blocking(move || file.write(&tokens)).await
    }
}

fn not_sent(error: anyhow::Error) -> RequestError {
    RequestError::NotSent(format!("{error:#}"))
}
