//! Hashes, decryption and UUIDs.

use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use rsa::{Pkcs1v15Encrypt, PrivateKey};
use sha2::Digest;
use uuid::Uuid;

use super::encoding::{decode_base64, utf8};
use super::{Arguments, Function, function};
use crate::hcl2::{Outcome, Value};

/// Go's bcrypt uses this cost when it is given none, or one below the least.
const DEFAULT_COST: u32 = 10;
const LEAST_COST: u32 = 4;

/// What one of bcrypt's 2^cost rounds is charged, which lets a job afford one hash at cost 14.
const BCRYPT_ROUND_BYTES: usize = 4096;

/// A PEM file of this size holds a key of 8,192 bits. The effort grows with the cube of the size.
const MAX_KEY_BYTES: usize = 7000;

pub const FUNCTIONS: &[Function] = &[
    function("bcrypt", 1..=2, bcrypt),
    function("md5", 1..=1, |call| call.map_text(|text| format!("{:x}", md5::Md5::digest(text)))),
    function("rsadecrypt", 2..=2, decrypt),
    function("sha1", 1..=1, |call| call.map_text(|text| format!("{:x}", sha1::Sha1::digest(text)))),
    function("sha256", 1..=1, |call| {
        call.map_text(|text| format!("{:x}", sha2::Sha256::digest(text)))
    }),
    function("sha512", 1..=1, |call| {
        call.map_text(|text| format!("{:x}", sha2::Sha512::digest(text)))
    }),
    function("uuidv4", 0..=0, |_| Ok(Value::string(Uuid::new_v4().to_string()))),
    function("uuidv5", 2..=2, named_uuid),
];

fn bcrypt(call: &Arguments) -> Outcome<Value> {
    let cost: Option<u32> = call.rest(1, Value::to_integer)?.pop();
    let cost = cost.filter(|cost| *cost >= LEAST_COST).unwrap_or(DEFAULT_COST);
    call.budget.charge(2_usize.saturating_pow(cost).saturating_mul(BCRYPT_ROUND_BYTES))?;
    // A random UUID has 122 random bits, which is ample for a salt.
    let salt = Uuid::new_v4().into_bytes();
    let hash = bcrypt::non_truncating_hash_with_salt(call.text(0)?.as_bytes(), cost, salt);
    let hash = hash.map_err(|error| error.to_string())?;
    Ok(Value::string(hash.format_for_version(bcrypt::Version::TwoA)))
}

fn decrypt(call: &Arguments) -> Outcome<Value> {
    let (ciphertext, pem) = (decode_base64(&call.text(0)?)?, call.text(1)?);
    if pem.len() > MAX_KEY_BYTES {
        return Err(format!("the key passes the limit of {MAX_KEY_BYTES} bytes"));
    }
    call.budget.charge(pem.len() * pem.len() / 4)?;
    let key = (PrivateKey::from_pkcs1_pem(pem.trim()).ok())
        .or_else(|| PrivateKey::from_pkcs8_pem(pem.trim()).ok())
        .ok_or("the key is not an unencrypted RSA private key in PEM")?;
    utf8(
        key.decrypt(Pkcs1v15Encrypt, &ciphertext)
            .map_err(|_| "the key does not decrypt this text")?,
    )
}

fn named_uuid(call: &Arguments) -> Outcome<Value> {
    let namespace = match &*call.text(0)? {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => {
            other.parse().map_err(|_| "the namespace must be dns, url, oid, x500 or a UUID")?
        }
    };
    Ok(Value::string(Uuid::new_v5(&namespace, call.text(1)?.as_bytes()).to_string()))
}
