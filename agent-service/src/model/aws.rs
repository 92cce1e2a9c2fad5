//! Signs calls of Bedrock with what the AWS credential chain gives.

use std::time::{Duration, SystemTime};

use aws_config::{BehaviorVersion, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::header::{HeaderMap, HeaderValue};
use tokio::sync::{Mutex, OnceCell};
use url::Url;

use super::connection::extended;
use super::failure::Failure;
use super::settings::{DEFAULT_AWS_REGION, bedrock_url};

/// Credentials are renewed this long before they expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

pub(super) struct Signer {
    /// Defaults to Bedrock's endpoint in the credential chain's region.
    base_url: Option<Url>,
    config: OnceCell<SdkConfig>,
    credentials: Mutex<Option<Credentials>>,
}

impl Signer {
    pub(super) fn new(base_url: Option<Url>) -> Self {
        Self { base_url, config: OnceCell::new(), credentials: Mutex::default() }
    }

    pub(super) async fn sign(&self, path: &[&str], body: &[u8]) -> Result<(Url, HeaderMap), Failure> {
        let config = self.config.get_or_init(|| aws_config::load_defaults(BehaviorVersion::latest())).await;
        let region = config.region().map_or(DEFAULT_AWS_REGION, AsRef::as_ref);
        let base_url = self.base_url.clone().map_or_else(|| bedrock_url(region), Ok).map_err(Failure::unsent)?;
        let url = extended(&base_url, path);

        let identity = self.credentials(config).await.map_err(Failure::unsent)?.into();
        let parameters = SigningParams::builder().identity(&identity).region(region).name("bedrock");
        let parameters = parameters.time(SystemTime::now()).settings(SigningSettings::default());
        let parameters = parameters.build().map_err(Failure::unsent)?.into();
        let request = SignableRequest::new("POST", url.as_str(), std::iter::empty(), SignableBody::Bytes(body));
        let (instructions, _) =
            request.and_then(|request| sign(request, &parameters)).map_err(Failure::unsent)?.into_parts();
        let mut headers = HeaderMap::new();
        for header in instructions.into_parts().0 {
            let mut value = HeaderValue::from_str(header.value()).map_err(Failure::unsent)?;
            value.set_sensitive(true);
            headers.insert(header.name(), value);
        }
        Ok((url, headers))
    }

    async fn credentials(&self, config: &SdkConfig) -> Result<Credentials, CredentialsError> {
        let mut held = self.credentials.lock().await;
        let lasts = |held: &&Credentials| held.expiry().is_none_or(|end| end > SystemTime::now() + RENEWAL_MARGIN);
        if let Some(credentials) = held.as_ref().filter(lasts) {
            return Ok(credentials.clone());
        }
        let chain = config.credentials_provider().ok_or_else(CredentialsError::not_loaded_no_source)?;
        Ok(held.insert(chain.provide_credentials().await?).clone())
    }
}
