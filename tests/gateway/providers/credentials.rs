//! Credentials work as people save them, a fault in them is named before any call, and they never reach a log.

use fleetgate::sim::{
    Fault, GroupSpec, OCI_FINGERPRINT, OCI_TENANCY, OCI_USER, Provider, TENCENT_SECRET_ID, TENCENT_SECRET_KEY,
    TENCENT_TEMPORARY_SECRET_ID, TENCENT_TOKEN,
};
use serde_json::json;

use super::{check, save, with_cloud};
use crate::harness::{Process, Setup};

const ID: &str = "TENCENTCLOUD_SECRET_ID";
const KEY: &str = "TENCENTCLOUD_SECRET_KEY";

/// A cloud whose settings name no credentials. The setup's folder is the home folder of `check`.
async fn bare(provider: Provider, lines: &str, variables: &[(&str, &str)]) -> Setup {
    let region = if provider == Provider::Tencent { "region = \"ap-guangzhou\"" } else { "" };
    let name = provider.name();
    let mut setup = Setup::new().await.cloud(name, &format!("provider = {name:?}\n{region}\n{lines}"));
    setup.variables.extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    setup
}

fn as_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', " \r\n"))
}

/// Who signed the calls of a check that passed.
async fn signer(setup: &Setup) -> String {
    let (passed, output) = check(setup).await;
    assert!(passed, "{output}");
    setup.sim.log("*").pop().unwrap().access_key_id.unwrap()
}

async fn assert_refused(setup: &Setup, cause: &str) {
    let (passed, output) = check(setup).await;
    assert!(!passed && output.contains(cause) && !output.contains("hunter2"), "expected {cause:?} in {output}");
    assert_eq!(setup.sim.total_calls(), 0);
}

fn oci_config(key_file: &str) -> String {
    format!(
        "[DEFAULT]\nuser={OCI_USER}\nfingerprint={OCI_FINGERPRINT}\ntenancy={OCI_TENANCY}\nregion=us-ashburn-1\n\
         key_file={key_file}\n"
    )
}

#[tokio::test]
async fn tencent_takes_temporary_keys_from_the_environment() {
    for name in ["TENCENTCLOUD_TOKEN", "TENCENTCLOUD_SESSION_TOKEN", "TENCENTCLOUD_SECURITY_TOKEN"] {
        let variables = [(ID, TENCENT_TEMPORARY_SECRET_ID), (KEY, TENCENT_SECRET_KEY), (name, TENCENT_TOKEN)];
        assert_eq!(signer(&bare(Provider::Tencent, "", &variables).await).await, TENCENT_TEMPORARY_SECRET_ID);
    }
}

#[tokio::test]
async fn tencent_prefers_a_named_profile_then_the_environment_then_the_default_profile() {
    let file = format!(
        "[default]\nsecret_id = {TENCENT_TEMPORARY_SECRET_ID}\nsecret_key = {TENCENT_SECRET_KEY}\n\
         token = {TENCENT_TOKEN}\n\n [prod]\n\tsecret_id={TENCENT_SECRET_ID}\n\tsecret_key=\"{TENCENT_SECRET_KEY}\"\n"
    );
    for (lines, variables, expected) in [
        ("profile = \"prod\"", &[(ID, "OTHER"), (KEY, "other")][..], TENCENT_SECRET_ID),
        ("credentials_file = \"~/.tencentcloud/credentials\"", &[(ID, "OTHER")], TENCENT_TEMPORARY_SECRET_ID),
        ("", &[(ID, TENCENT_SECRET_ID), (KEY, TENCENT_SECRET_KEY)], TENCENT_SECRET_ID),
        ("", &[], TENCENT_TEMPORARY_SECRET_ID),
    ] {
        let setup = bare(Provider::Tencent, lines, variables).await;
        save(&setup, ".tencentcloud/credentials", as_on_windows(&file));
        assert_eq!(signer(&setup).await, expected);
    }
}

#[tokio::test]
async fn an_indented_key_and_a_name_with_a_space_work_in_both_files() {
    let tencent = bare(Provider::Tencent, "profile = \"my prod\"", &[]).await;
    let keys = format!("secret_id = {TENCENT_SECRET_ID}\n  secret_key = {TENCENT_SECRET_KEY}");
    save(&tencent, ".tencentcloud/credentials", format!("[other]\n  secret_id = x\n[my prod]\n{keys}"));
    assert_eq!(signer(&tencent).await, TENCENT_SECRET_ID);

    let oci = bare(Provider::Oci, "profile = \"my prod\"", &[]).await;
    save(&oci, "key.pem", oci.sim.oci_key().unwrap().pkcs8_pem);
    let profile = oci_config("key.pem").replace("DEFAULT", "my prod").replace("\nregion", "\n\tregion");
    save(&oci, ".oci/config", format!("[other]\n  user = x\n{profile}"));
    assert_eq!(signer(&oci).await, format!("{OCI_TENANCY}/{OCI_USER}/{OCI_FINGERPRINT}"));
}

#[tokio::test]
async fn faults_in_tencent_credentials_are_named() {
    assert_refused(&bare(Provider::Tencent, "", &[]).await, "no Tencent Cloud credentials were found; set").await;
    assert_refused(&bare(Provider::Tencent, "", &[(KEY, "hunter2")]).await, "but TENCENTCLOUD_SECRET_ID is not").await;
    assert_refused(&bare(Provider::Tencent, "credentials_file = \"typo\"", &[]).await, "cannot read typo").await;
    for (file, cause) in [
        ("[default]\nsecret_key = hunter2", "`secret_id` is missing"),
        ("[default]\nsecret_id = a\nsecret_key = hunter2 x", "`secret_key` holds a space"),
        ("[prod]\nsecret_id = a\nsecret_key = hunter2", "no profile \"default\"; it has \"prod\""),
        ("[default]\nsecret_id = a\nhunter2", "line 3: expected"),
    ] {
        let setup = bare(Provider::Tencent, "", &[]).await;
        save(&setup, ".tencentcloud/credentials", file);
        assert_refused(&setup, cause).await;
    }
}

#[tokio::test]
async fn oci_takes_its_files_as_the_console_and_the_cli_write_them() {
    for (key_file, is_pkcs1) in [("~/.oci/key.pem # the key", false), ("key.pem", true), (".oci/key.pem", false)] {
        let setup = bare(Provider::Oci, "", &[]).await;
        let key = setup.sim.oci_key().unwrap();
        let pem = if is_pkcs1 { key.pkcs1_pem } else { key.pkcs8_pem };
        save(&setup, ".oci/key.pem", as_on_windows(&format!("{pem}OCI_API_KEY")));
        save(&setup, ".oci/config", as_on_windows(&oci_config(key_file)));
        assert_eq!(signer(&setup).await, format!("{OCI_TENANCY}/{OCI_USER}/{OCI_FINGERPRINT}"));
    }
}

#[tokio::test]
async fn an_oci_profile_inherits_what_it_leaves_out() {
    let setup = bare(Provider::Oci, "profile = \"PROD\"", &[("OCI_CONFIG_FILE", "~/elsewhere")]).await;
    save(&setup, "key.pem", setup.sim.oci_key().unwrap().pkcs8_pem);
    let default = oci_config("key.pem").replace(OCI_USER, "ocid1.user.oc1..other");
    save(&setup, "elsewhere", format!("{default}security_token_file=absent\n[PROD]\nuser={OCI_USER}\n"));
    assert_eq!(signer(&setup).await, format!("{OCI_TENANCY}/{OCI_USER}/{OCI_FINGERPRINT}"));
}

#[tokio::test]
async fn an_oci_session_profile_signs_with_its_token() {
    let setup = bare(Provider::Oci, "profile = \"session\"", &[]).await;
    save(&setup, "key.pem", setup.sim.oci_key().unwrap().pkcs8_pem);
    save(&setup, "token", "a.b.c\r\n");
    save(&setup, ".oci/config", oci_config("~/key.pem") + "[session]\nsecurity_token_file=~/token");
    check(&setup).await;
    assert_eq!(setup.sim.log("*")[0].access_key_id.as_deref(), Some("ST$a.b.c"));
}

#[tokio::test]
async fn faults_in_oci_credentials_are_named() {
    assert_refused(&bare(Provider::Oci, "", &[]).await, "no OCI credentials were found; write").await;
    assert_refused(&bare(Provider::Oci, "compartment_id = \"prod\"", &[]).await, "`compartment_id`: \"prod\"").await;
    for (from, to, cause) in [
        ("user=", "usr=", "`user` is missing"),
        ("user=ocid1.user", "user=ocid1.tenancy", "`user` must be an OCID"),
        ("00:11:", "", "`fingerprint` must be 16 pairs"),
        ("region=us-ashburn-1", "", "no region is set"),
        ("us-ashburn-1", "us-ashburn-1.example/", "is not an OCI region"),
        ("key.pem", "<path to your private keyfile>", "`key_file` must be the path of a file"),
        ("key.pem", "typo.pem", "`key_file` is unusable: cannot read"),
        ("key.pem", "locked.pem\npass_phrase=hunter2", "locked.pem is encrypted"),
    ] {
        let setup = bare(Provider::Oci, "", &[]).await;
        let pem = setup.sim.oci_key().unwrap().pkcs8_pem;
        save(&setup, "locked.pem", pem.replace("PRIVATE", "ENCRYPTED PRIVATE"));
        save(&setup, "key.pem", pem);
        save(&setup, ".oci/config", oci_config("key.pem").replace(from, to));
        assert_refused(&setup, cause).await;
    }
}

#[tokio::test]
async fn rewritten_credentials_are_used_before_the_old_ones_are_refused() {
    for (provider, file, right, wrong) in [
        (Provider::Tencent, "tencent_credentials", TENCENT_SECRET_KEY, "revoked"),
        (Provider::Oci, "oci_config", "00:11:", "99:99:"),
    ] {
        let setup = with_cloud(Setup::new().await, provider, "");
        let id = setup.sim.groups().create(provider, GroupSpec::sized(1));
        let rotated = std::fs::read_to_string(setup.folder.path().join(file)).unwrap();
        save(&setup, file, rotated.replace(right, wrong));
        let app = setup.start().await;
        let api = app.on_cloud(provider.name());
        api.put(format!("node-groups/{id}/registration"), json!({})).await.expect(201);

        // A file that is half written changes nothing.
        for text in [&rotated, ""] {
            save(&app.setup, file, text);
            app.advance(1);
            api.get(format!("node-groups/{id}")).no_cache().await.ok();
        }
        let refused: Vec<_> = app.sim.log(provider.read_action()).iter().map(|it| it.error_code.is_some()).collect();
        assert_eq!(refused, [true, false, false]);
    }
}

#[tokio::test]
async fn no_secret_reaches_the_most_verbose_log() {
    let variables =
        [(ID, TENCENT_TEMPORARY_SECRET_ID), (KEY, TENCENT_SECRET_KEY), ("TENCENTCLOUD_TOKEN", TENCENT_TOKEN)];
    let setup = with_cloud(bare(Provider::Tencent, "", &variables).await, Provider::Oci, "");
    let mut serve = setup.command("serve");
    serve.env("FLEETGATE_LOG", "trace");
    let gateway = Process::start(serve).await;
    let mut seen = String::new();
    for provider in [Provider::Tencent, Provider::Oci] {
        setup.sim.fail_next(provider.read_action(), 1, Fault::Unavailable);
        let id = setup.sim.groups().create(provider, GroupSpec::sized(1));
        let reply = gateway.on_cloud(provider.name()).put(format!("node-groups/{id}/registration"), json!({})).await;
        seen += &reply.expect(201).to_string();
    }
    seen += &crate::harness::eventually(async || gateway.log(), |log| log.contains("GetNodePool")).await;
    assert!(seen.contains("TRACE"), "{seen}");
    let key = setup.sim.oci_key().unwrap().pkcs8_pem;
    for secret in [TENCENT_SECRET_KEY, TENCENT_TOKEN, "Signature=", "signature=", key.lines().nth(9).unwrap()] {
        assert!(!seen.contains(secret), "{secret} is in the log");
    }
}
