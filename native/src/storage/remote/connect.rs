//! A client for a bucket, from the flags and each cloud's usual environment.

use std::io;
use std::time::Duration;

use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::multipart::MultipartStore;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};

use super::{aws, request};
use crate::storage::StorageFlags;

/// All that is asked of a cloud.
pub(super) trait Client: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Client for T {}

pub(super) fn client(scheme: &str, bucket: &str, flags: &StorageFlags) -> io::Result<Box<dyn Client>> {
    // The name becomes part of the address that credentials go to.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !bucket.bytes().all(is_plain) || !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Err(io::Error::other(format!("`{bucket}` is not the name of a bucket; use {scheme}://bucket/path")));
    }
    let _context = request::runtime()?.enter();
    match scheme {
        "s3" => Ok(Box::new(aws::builder(bucket, flags)?.build().map_err(misconfigured)?)),
        "gs" => {
            let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(retries());
            if let Some(endpoint) = &flags.endpoint {
                builder = builder.with_base_url(endpoint.trim_end_matches('/'));
            }
            if flags.anonymous {
                builder = builder.with_skip_signature(true);
            }
            let builder =
                options().fold(builder, |it, (key, value)| it.with_config(GoogleConfigKey::Client(key), value));
            Ok(Box::new(builder.build().map_err(misconfigured)?))
        }
        "az" => {
            let mut builder = MicrosoftAzureBuilder::from_env().with_container_name(bucket).with_retry(retries());
            if builder.get_config_value(&AzureConfigKey::AccountName).is_none() {
                return Err(io::Error::other("its account is not known; set AZURE_STORAGE_ACCOUNT_NAME"));
            }
            if let Some(endpoint) = &flags.endpoint {
                builder = builder.with_endpoint(endpoint.clone());
            }
            if flags.anonymous {
                builder = builder.with_skip_signature(true);
            }
            let builder =
                options().fold(builder, |it, (key, value)| it.with_config(AzureConfigKey::Client(key), value));
            Ok(Box::new(builder.build().map_err(misconfigured)?))
        }
        _ => {
            Err(io::Error::other(format!("{scheme}:// is not supported; use a path, s3://, gs://, az:// or https://")))
        }
    }
}

fn misconfigured(error: object_store::Error) -> io::Error {
    io::Error::other(format!("{}; check the credentials in the environment", request::bucket_error(error)))
}

/// Plain HTTP is only ever used for an endpoint that the user wrote so.
pub(super) fn options() -> impl Iterator<Item = (ClientConfigKey, String)> {
    let seconds = |duration: Duration| format!("{}s", duration.as_secs());
    [
        (ClientConfigKey::AllowHttp, "true".to_owned()),
        (ClientConfigKey::Timeout, seconds(Duration::from_secs(3600))),
        (ClientConfigKey::ConnectTimeout, seconds(request::CONNECT_TIMEOUT)),
        (ClientConfigKey::ReadTimeout, seconds(request::READ_TIMEOUT)),
    ]
    .into_iter()
}

/// A few quick retries inside the client save a long listing or body from starting again. Ours come on top.
pub(super) fn retries() -> RetryConfig {
    let backoff = BackoffConfig { init_backoff: Duration::from_millis(25), ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: 3, retry_timeout: Duration::from_secs(3600) }
}
