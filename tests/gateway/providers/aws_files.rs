//! AWS's profile files work as people save them, and a fault in them is named with its file and line.

use super::aws_home::{Home, ROLE, keys};

fn settings(profile: &str) -> String {
    format!("region = \"us-east-1\"\nprofile = {profile:?}")
}

#[tokio::test]
async fn indented_keys_work_in_any_profile() {
    let indented = keys("FAKE-PROD").replace("aws_", "\t aws_");
    for credentials in [
        format!("[other]\n  aws_access_key_id = x\n\n[prod]\n{}", keys("FAKE-PROD")),
        format!("[other]\ns3 =\n  addressing_style = path\n  [prod]\n{indented}"),
        format!("[prod]\n{}s3 =\n  aws_access_key_id = nested\n", keys("FAKE-PROD")),
    ] {
        assert_eq!(Home::new(&settings("prod")).await.credentials(credentials).signer().await, "FAKE-PROD");
    }
}

#[tokio::test]
async fn a_profiles_name_may_hold_a_space() {
    let home = async || Home::new(&settings("my prod")).await;
    let profile = |heading: &str| format!("[{heading}]\n{}", keys("FAKE-PROD"));
    let by_variable = Home::new("region = \"us-east-1\"").await.with("AWS_PROFILE", "my prod");
    for home in [
        home().await.credentials(profile("my prod")),
        home().await.config(profile("profile \"my prod\"")),
        home().await.config(profile("profile 'my prod'")),
        home().await.config(profile("profile my prod")),
        by_variable.credentials(profile("my prod")),
    ] {
        assert_eq!(home.signer().await, "FAKE-PROD");
    }
}

#[tokio::test]
async fn files_that_windows_saved_work() {
    let text = format!("\u{feff}[prod]\n{}", keys("\"FAKE-PROD\"")).replace('\n', " \r\n");
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        assert_eq!(Home::new(&settings("prod")).await.credentials(bytes).signer().await, "FAKE-PROD");
    }
}

#[tokio::test]
async fn the_environment_outranks_the_default_profile_even_a_broken_one() {
    for credentials in [format!("[default]\n{}", keys("FAKE-DEFAULT")), "[default\n".to_owned()] {
        let home = Home::new("region = \"us-east-1\"").await.credentials(credentials);
        let home = home.with("AWS_ACCESS_KEY_ID", "FAKE-VARIABLE").with("AWS_SECRET_ACCESS_KEY", "fake");
        assert_eq!(home.signer().await, "FAKE-VARIABLE");
    }
}

#[tokio::test]
async fn the_credentials_file_outranks_the_config_file_and_a_source_lends_its_region() {
    let config = format!(
        "[default]\nrole_arn = {ROLE}\nsource_profile = base\n[profile base]\nregion = eu-north-1\n{}",
        keys("FAKE-CONFIG")
    );
    let home = Home::new("")
        .await
        .with("AWS_REGION", "")
        .config(config)
        .credentials(format!("[base]\n{}", keys("FAKE-CREDENTIALS")));
    assert_eq!(home.read().await.region.as_deref(), Some("eu-north-1"));
    assert_eq!(home.sim.log("AssumeRole")[0].access_key_id.as_deref(), Some("FAKE-CREDENTIALS"));
}

#[tokio::test]
async fn faults_are_named_with_their_file_and_line() {
    let role = |lines: &str| format!("[prod]\nrole_arn = {ROLE}\n{lines}");
    let circle = format!("source_profile = b\n[b]\nrole_arn = {ROLE}\nsource_profile = prod");
    for (credentials, cause) in [
        ("[other]\nhunter2\n[prod]".into(), "credentials, line 2: expected `[profile]` or `key = value`"),
        ("[prod\nk = hunter2".into(), "credentials, line 1: expected `[profile]` or `key = value`"),
        (keys("x"), "credentials, line 1: this comes before the first `[profile]` line"),
        (format!("\n[profile prod]\n{}", keys("x")), "credentials, line 2: in this file, write `[prod]`"),
        (format!("[Prod]\n{}", keys("x")), "have no profile \"prod\"; they have \"Prod\""),
        ("[prod]\naws_access_key_id = x".into(), "line 2: `aws_access_key_id` needs `aws_secret_access_key`"),
        (format!("[prod]\n{}  hunter2", keys("x")), "line 3: `aws_secret_access_key` holds a space"),
        (role(""), "line 2: `role_arn` needs either `source_profile` or `credential_source`"),
        (role("source_profile = typo"), "line 3: `source_profile` is unusable"),
        (role(&circle), "line 6: `source_profile` leads in a circle"),
        ("[prod]\nregion = us-east-1".into(), "the AWS profile \"prod\" has no credentials"),
    ] {
        Home::new(&settings("prod")).await.credentials(credentials).assert_refused(cause).await;
    }
    let home = Home::new(&settings("prod")).await.config(format!("[prod]\n{}", keys("x")));
    home.assert_refused("config, line 1: in this file, write `[profile prod]`").await;
    let home = Home::new("profile = \"prod\"").await.credentials(format!("[prod]\n{}region = US East", keys("x")));
    home.assert_refused("\"US East\" is not an AWS region").await;
}
