//! Reads an API signing key as Oracle's console, its CLI and OpenSSL write it.

use aws_lc_rs::rsa::KeyPair;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Text around the PEM block is ignored: the console and the CLI add the line `OCI_API_KEY` after
/// it. The error completes a sentence that starts with the file's name.
pub fn parse(text: &str) -> Result<KeyPair, &'static str> {
    let mut blocks = text.split("-----BEGIN ").skip(1).filter_map(|block| block.split_once("-----"));
    let Some((label, rest)) = blocks.find(|(label, _)| label.ends_with("PRIVATE KEY")) else {
        return Err(if text.contains("PUBLIC KEY-----") {
            "holds a public key; name the private key that belongs to it"
        } else {
            "holds no private key in PEM form"
        });
    };
    let (body, _) = rest.split_once("-----END ").ok_or("is cut short: the key has no END line")?;
    if label.starts_with("ENCRYPTED") || body.contains("Proc-Type:") {
        return Err("is encrypted, which is not supported; decrypt it with `openssl pkey -in FILE -out NEW_FILE`");
    }
    if !matches!(label, "PRIVATE KEY" | "RSA PRIVATE KEY") {
        return Err("is not an RSA key in PKCS#1 or PKCS#8 form");
    }
    let base64: String = body.split_whitespace().collect();
    let der = BASE64_STANDARD.decode(base64).map_err(|_| "is damaged: the key is not valid base64")?;
    KeyPair::from_pkcs8(&der)
        .or_else(|_| KeyPair::from_der(&der))
        .map_err(|_| "is damaged, or is not an RSA key of 2048 to 8192 bits")
}

#[cfg(test)]
pub mod tests {
    use std::sync::LazyLock;

    use aws_lc_rs::encoding::AsDer;
    use aws_lc_rs::rsa::KeySize;
    use aws_lc_rs::signature::KeyPair as _;
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    pub static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

    /// PKCS#8 wraps the PKCS#1 form of a 2048-bit key in a header of this length.
    const PKCS8_HEADER: usize = 26;

    fn pem(label: &str, der: &[u8], width: usize, line_end: &str) -> String {
        let base64 = BASE64_STANDARD.encode(der);
        let lines: Vec<_> = base64.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
        format!("-----BEGIN {label}-----{line_end}{}{line_end}-----END {label}-----", lines.join(line_end))
    }

    fn pkcs8() -> Vec<u8> {
        KEY.as_der().unwrap().as_ref().to_vec()
    }

    #[test]
    fn each_unusable_file_gets_its_own_reason() {
        let whole = pem("PRIVATE KEY", &pkcs8(), 64, "\n");
        let legacy = pem("RSA PRIVATE KEY", b"x", 64, "\nProc-Type: 4,ENCRYPTED\n");
        for (text, reason) in [
            ("", "no private key"),
            (&pem("PUBLIC KEY", b"x", 64, "\n"), "a public key"),
            (&pem("ENCRYPTED PRIVATE KEY", b"x", 64, "\n"), "is encrypted"),
            (&legacy, "is encrypted"),
            (&pem("OPENSSH PRIVATE KEY", b"x", 64, "\n"), "not an RSA key in"),
            (&whole[..500], "cut short"),
            (&whole.replacen("MII", "M!I", 1), "not valid base64"),
            (&pem("PRIVATE KEY", &pkcs8()[..600], 64, "\n"), "is damaged, or"),
        ] {
            let error = parse(text).err().unwrap();
            assert!(error.contains(reason), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

        #[test]
        fn both_forms_load_in_any_layout(
            is_pkcs1: bool,
            width in 16..2000usize,
            line_end in " {0,2}(\r?\n){0,2}[ \t]{0,2}",
            before in "(# my key\n)?",
            after in "\n?(OCI_API_KEY)?\n?",
        ) {
            let (label, skip) = if is_pkcs1 { ("RSA PRIVATE KEY", PKCS8_HEADER) } else { ("PRIVATE KEY", 0) };
            let key = parse(&format!("{before}{}{after}", pem(label, &pkcs8()[skip..], width, &line_end))).unwrap();
            prop_assert_eq!(key.public_key().as_ref(), KEY.public_key().as_ref());
        }

        #[test]
        fn noise_is_refused(text in "(-----BEGIN |PRIVATE KEY|-----|-----END |[A-Z=\n]{4}|\\PC){0,12}") {
            prop_assert!(parse(&text).is_err());
        }
    }
}
