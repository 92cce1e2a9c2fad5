//! Secrets are random, and too long to guess, so a fast hash is enough to store them by.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::digest::SHA256;

/// This many random bytes, in hexadecimal.
pub fn random<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    // AWS-LC ends the process itself rather than report a failure here.
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has no randomness");
    hex::encode(bytes)
}

/// The text's SHA-256, in hexadecimal.
pub fn digest(text: &str) -> String {
    hex::encode(aws_lc_rs::digest::digest(&SHA256, text.as_bytes()))
}

/// Encrypts a text, so that the store can hold it for whoever has the secret.
pub(crate) fn seal(text: &str, secret: &str) -> String {
    let (nonce, mut sealed) = (random::<NONCE_LEN>(), text.as_bytes().to_vec());
    let done = cipher(secret, &nonce)
        .and_then(|(key, nonce)| key.seal_in_place_append_tag(nonce, Aad::empty(), &mut sealed).ok());
    done.map(|()| nonce + &hex::encode(sealed)).unwrap_or_default()
}

pub(crate) fn unseal(sealed: &str, secret: &str) -> Option<String> {
    let (nonce, sealed) = sealed.split_at_checked(2 * NONCE_LEN)?;
    let ((key, nonce), mut sealed) = (cipher(secret, nonce)?, hex::decode(sealed).ok()?);
    String::from_utf8(key.open_in_place(nonce, Aad::empty(), &mut sealed).ok()?.to_vec()).ok()
}

/// The key is not the secret's plain digest, which the store has.
fn cipher(secret: &str, nonce: &str) -> Option<(LessSafeKey, Nonce)> {
    let key = aws_lc_rs::digest::digest(&SHA256, format!("seal {secret}").as_bytes());
    let nonce = Nonce::try_assume_unique_for_key(&hex::decode(nonce).ok()?).ok()?;
    Some((LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key.as_ref()).ok()?), nonce))
}
