//! Signs the user in: registers a client if need be, and gets tokens through their browser.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use anyhow::{Context, Result, ensure};
use rmcp::transport::auth::{AuthorizationRequest, AuthorizationSession, CredentialStore};
use tokio::sync::Mutex;
use zmcp_protocol::OAuthClient;

use super::{Account, Challenge, account::Flow, browser::Callback, store::Tokens};

/// A server that is still not content after this many sign-ins by one command never will be.
const MAX_SIGN_INS: usize = 3;

pub struct SignIn {
    account: Arc<Account>,
    client: OAuthClient,
    /// The scopes that each earlier sign-in asked for. Holding it makes other requests wait.
    earlier: Mutex<Vec<BTreeSet<String>>>,
}

impl SignIn {
    pub fn new(account: Arc<Account>, client: OAuthClient) -> Self {
        account.is_attended.store(true, Relaxed);
        Self {
            account,
            client,
            earlier: Mutex::default(),
        }
    }

    /// Signs in although the server has not refused anything, unless this value has done so already.
    pub(crate) async fn sign_in_once(&self) -> Result<()> {
        if !self.earlier.lock().await.is_empty() {
            return Ok(());
        }
        let current = self.account.read().await?;
        let challenge = Challenge {
            refused_token: current.map(|tokens| tokens.access_token),
            ..Challenge::default()
        };
        self.answer(&challenge).await
    }

    pub(crate) async fn answer(&self, challenge: &Challenge) -> Result<()> {
        let mut earlier = self.earlier.lock().await;
        let current = self.account.read().await?;
        let is_newer = |tokens: &Tokens| {
            Some(&tokens.access_token) != challenge.refused_token.as_ref() && !tokens.has_expired()
        };
        if current.as_ref().is_some_and(is_newer) {
            return Ok(());
        }
        let missing = &challenge.missing_scopes;
        let was_asked_for =
            |scopes: &BTreeSet<String>| missing.iter().all(|scope| scopes.contains(scope));
        ensure!(
            earlier.len() < MAX_SIGN_INS
                && (missing.is_empty() || !earlier.iter().any(was_asked_for)),
            "the server does not accept the token that it led to"
        );
        let flow = self.account.discover(challenge).await?;
        let mut scopes = BTreeSet::from_iter(self.client.scopes.iter().cloned());
        if scopes.is_empty() {
            scopes.extend(flow.manager.select_initial_scopes(&[]).await);
        }
        scopes.extend(missing.iter().cloned());
        if let Some(current) = current {
            let issuer = (flow.metadata.issuer.as_ref()).unwrap_or(&flow.metadata.token_endpoint);
            if current.issuer.as_ref() == Some(issuer) {
                scopes.extend(current.scopes);
            } else {
                ensure!(
                    self.client.client_id != Some(current.client_id),
                    "the server now names another authorization server, {issuer}, which must not get the credentials for the old one; if that is as it should be, run `zmcp logout` for it first"
                );
            }
        }
        let tokens = self.authorize(flow, &scopes).await?;
        earlier.push(scopes);
        let _lock = self.account.lock().await?;
        self.account.write(tokens).await
    }

    async fn authorize(&self, mut flow: Flow, scopes: &BTreeSet<String>) -> Result<Tokens> {
        let callback = Callback::listen(self.client.port).await?;
        let mut request = AuthorizationRequest::new(callback.url()).with_scopes(scopes);
        request.use_initial_scopes = true;
        let takes_documents = (flow.metadata.additional_fields)
            .get("client_id_metadata_document_supported")
            .is_some_and(|flag| flag == true);
        if self.client.client_id.is_some() {
            request.client_id.clone_from(&self.client.client_id);
            request.client_secret.clone_from(&self.client.client_secret);
        } else if takes_documents && self.client.client_metadata_url.is_some() {
            (request.client_metadata_url).clone_from(&self.client.client_metadata_url);
        } else {
            // The session could register too, but would keep the secret, which a refresh needs.
            let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
            let registering = flow
                .manager
                .register_client("zmcp", callback.url(), &scopes);
            let client = registering.await.context(
                "cannot register zmcp with the server's OAuth, so it needs a client id from its provider, or a token in a header",
            )?;
            (request.client_id, request.client_secret) =
                (Some(client.client_id), client.client_secret);
        }
        let secret = request.client_secret.clone();
        let session = AuthorizationSession::new(flow.manager, request).await;
        let session = session.map_err(|(_, error)| error)?;
        let redirect = callback.visit(session.get_authorization_url()).await?;
        session.handle_callback_url(redirect.as_str()).await?;
        let credentials = flow.credentials.load().await?;
        (credentials.and_then(|credentials| Tokens::from_credentials(credentials, secret)))
            .context("the authorization server gave no token")
    }
}
