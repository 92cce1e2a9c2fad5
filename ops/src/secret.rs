//! Secrets are random, and too long to guess, so a fast hash is enough to store them by.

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
