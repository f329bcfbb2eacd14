//! Each way to get AWS credentials works, and makes its calls at `endpoint`.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use fleetgate::sim::{ASSUMED_ACCESS_KEY_ID, Fault, SIGNED_IN_ACCESS_KEY_ID};
use serde_json::json;

use super::aws_home::{Home, ROLE, keys};
use super::certificates::pem;
use super::save;

const PROFILE: &str = "profile = \"prod\"";
const IN_A_REGION: &str = "profile = \"prod\"\nregion = \"us-east-1\"";
const PAST: &str = "2020-01-01T00:00:00Z";
const FUTURE: &str = "2100-01-01T00:00:00Z";

fn role_profile() -> String {
    format!("[profile prod]\nrole_arn = {ROLE}\nsource_profile = base\nregion = eu-west-1\n")
}

/// As `aws sso login` leaves it, with a token that must be refreshed.
async fn sso_home() -> Home {
    let home = Home::new(IN_A_REGION).await.config(
        "[profile prod]\nsso_session = company\nsso_account_id = 123456789012\nsso_role_name = reader\n\
         [sso-session company]\nsso_region = eu-west-1\nsso_start_url = https://start.invalid\n",
    );
    let token = json!({
        "accessToken": "old", "expiresAt": PAST, "refreshToken": "fake",
        "clientId": "fake", "clientSecret": "fake", "registrationExpiresAt": FUTURE,
    });
    let name = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, b"company"));
    save(&home, &format!(".aws/sso/cache/{name}.json"), token.to_string());
    home
}

/// As `aws login` leaves it.
async fn login_home(expires_at: &str) -> Home {
    const SESSION: &str = "arn:aws:iam::123456789012:user/someone";
    let home = Home::new(IN_A_REGION).await.config(format!("[profile prod]\nlogin_session = {SESSION}\n"));
    let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap().private_key().as_der().unwrap();
    let token = json!({
        "accessToken": {
            "accessKeyId": "FAKE-SAVED", "secretAccessKey": "fake", "sessionToken": "fake",
            "accountId": "123456789012", "expiresAt": expires_at,
        },
        "refreshToken": "fake", "clientId": "fake", "dpopKey": pem("EC PRIVATE KEY", key.as_ref()),
    });
    let name = hex::encode(digest(&SHA256, SESSION.as_bytes()));
    save(&home, &format!(".aws/login/cache/{name}.json"), token.to_string());
    home
}

#[tokio::test]
async fn a_role_profile_supplies_its_own_region() {
    let home = Home::new(PROFILE).await.config(role_profile()).credentials(format!("[base]\n{}", keys("FAKE-BASE")));
    let endpoint = home.sim.endpoint();
    let home = home.with("AWS_ENDPOINT_URL", &endpoint);
    let read = home.read().await;
    assert_eq!(read.access_key_id.as_deref(), Some(ASSUMED_ACCESS_KEY_ID));
    assert_eq!(read.region.as_deref(), Some("eu-west-1"));
    let assumed = home.sim.log("AssumeRole");
    assert_eq!(assumed.len(), 1);
    assert_eq!(assumed[0].access_key_id.as_deref(), Some("FAKE-BASE"));
    assert_eq!(assumed[0].region.as_deref(), Some("eu-west-1"));
}

#[tokio::test]
async fn each_role_of_a_chain_is_assumed_once_at_the_endpoint() {
    let config = format!(
        "{}[profile base]\nrole_arn = {ROLE}-first\nsource_profile = user\nexternal_id = x\nrole_session_name = me\n\
         [profile user]\n{}",
        role_profile(),
        keys("FAKE-USER")
    );
    let home = Home::new(&format!("{IN_A_REGION}\nrole_arn = \"{ROLE}-last\"")).await.config(config);
    assert_eq!(home.signer().await, ASSUMED_ACCESS_KEY_ID);
    let calls = home.sim.log("AssumeRole");
    let each = |name| calls.iter().map(|call| call.params.get(name).unwrap_or_default()).collect::<Vec<_>>();
    assert_eq!(each("RoleArn"), [&format!("{ROLE}-first"), ROLE, &format!("{ROLE}-last")]);
    assert_eq!(each("ExternalId"), ["x", "", ""]);
    assert_eq!(each("RoleSessionName"), ["me", "fleetgate", "fleetgate"]);
    assert_eq!(calls[0].access_key_id.as_deref(), Some("FAKE-USER"));
}

#[tokio::test]
async fn without_an_endpoint_the_profiles_own_endpoints_apply() {
    let mut home = Home::new(PROFILE).await;
    let sim = home.sim.endpoint();
    let elsewhere = home.elsewhere.endpoint();
    home.setup.settings = home.settings.replace(&format!("endpoint = {sim:?}"), "");
    home.setup.variables.retain(|(name, _)| !name.starts_with("AWS_ENDPOINT_URL"));
    let services = format!("[services mine]\nsts =\n  endpoint_url = {elsewhere}\n");
    let config = format!("{}endpoint_url = {sim}\nservices = mine\n{services}", role_profile());
    let home = home.config(config).credentials(format!("[base]\n{}", keys("FAKE-BASE")));
    home.serve().await.get("instances").await.ok();
    assert_eq!([home.sim.calls("AssumeRole"), home.elsewhere.calls("AssumeRole")], [0, 1]);
    assert_eq!([home.sim.calls("DescribeInstances"), home.elsewhere.calls("DescribeInstances")], [1, 0]);
}

#[tokio::test]
async fn a_web_identity_token_goes_to_the_endpoint() {
    let in_variables = Home::new("region = \"us-east-1\"").await;
    let in_variables = in_variables.with("AWS_ROLE_ARN", ROLE).with("AWS_WEB_IDENTITY_TOKEN_FILE", "token");
    let config = format!("[profile prod]\nrole_arn = {ROLE}\nweb_identity_token_file = token\n");
    for home in [in_variables, Home::new(IN_A_REGION).await.config(config)] {
        save(&home, "token", "a.b.c\n");
        assert_eq!(home.signer().await, ASSUMED_ACCESS_KEY_ID);
        let calls = home.sim.log("AssumeRoleWithWebIdentity");
        assert_eq!(calls.len(), 1);
        assert_eq!(calls[0].params.get("WebIdentityToken"), Some("a.b.c"));
    }
}

#[tokio::test]
async fn a_web_identity_outlasts_a_fault_of_its_issuer_and_a_missing_token_is_named() {
    const ACTION: &str = "AssumeRoleWithWebIdentity";
    let config = format!("[profile prod]\nrole_arn = {ROLE}\nweb_identity_token_file = token\n");
    let home = Home::new(IN_A_REGION).await.config(&config);
    let detail = home.serve().await.get("instances").await.problem(502, "cloud-denied");
    assert!(detail.starts_with(&format!("cannot assume the role {ROLE}: cannot read token")), "{detail}");
    assert_eq!(home.sim.calls(ACTION), 0);

    let home = Home::new(IN_A_REGION).await.config(&config);
    save(&home, "token", "a.b.c");
    home.sim.fail_next(ACTION, 1, Fault::code(400, "IDPCommunicationError", "The issuer did not answer."));
    assert_eq!(home.signer().await, ASSUMED_ACCESS_KEY_ID);
    assert_eq!(home.sim.calls(ACTION), 2);
}

#[tokio::test]
async fn an_sso_session_is_refreshed_and_used_at_the_endpoint() {
    let home = sso_home().await;
    assert_eq!(home.signer().await, SIGNED_IN_ACCESS_KEY_ID);
    // The start tries the session once, to see that it is set up.
    assert_eq!([home.sim.calls("CreateToken"), home.sim.calls("GetRoleCredentials")], [1, 2]);
    assert_eq!(home.sim.log("GetRoleCredentials")[0].params.get("role_name"), Some("reader"));
}

#[tokio::test]
async fn a_session_of_aws_login_is_used_and_refreshed_at_the_endpoint() {
    for (expires_at, signer, refreshes) in [(FUTURE, "FAKE-SAVED", 0), (PAST, SIGNED_IN_ACCESS_KEY_ID, 1)] {
        let home = login_home(expires_at).await;
        assert_eq!(home.signer().await, signer);
        assert_eq!(home.sim.calls("CreateOAuth2Token"), refreshes);
    }
}

#[tokio::test]
async fn a_session_that_has_ended_is_denied_with_the_way_back_in() {
    for (home, action, command) in [
        (sso_home().await, "GetRoleCredentials", "`aws sso login --profile \"prod\"`"),
        (login_home(PAST).await, "CreateOAuth2Token", "`aws login --profile \"prod\"`"),
    ] {
        home.sim.fail(action, Fault::code(401, "UnauthorizedException", "Session token not found or invalid"));
        let detail = home.serve().await.get("instances").await.problem(502, "cloud-denied");
        assert!(detail.contains(command) && detail.contains("UnauthorizedException"), "{detail}");
        assert_eq!(home.sim.calls(action), 2, "one at the start, and one for the read");
    }
}

#[tokio::test]
async fn a_sign_in_service_that_fails_for_a_moment_is_tried_again() {
    for fault in [Fault::Unavailable, Fault::DropRequest, Fault::code(429, "TooManyRequestsException", "")] {
        for (home, action) in [(sso_home().await, "GetRoleCredentials"), (login_home(PAST).await, "CreateOAuth2Token")]
        {
            home.sim.fail_next(action, 2, fault.clone());
            assert_eq!(home.signer().await, SIGNED_IN_ACCESS_KEY_ID);
            assert_eq!(home.sim.calls(action), 3);
        }
    }
}

#[tokio::test]
async fn a_credential_process_and_the_environment_can_be_a_roles_source() {
    let output = json!({ "Version": 1, "AccessKeyId": "FAKE-SOURCE", "SecretAccessKey": "fake" });
    let process = format!("{}[profile base]\ncredential_process = \"/bin/cat\" \"my keys\"\n", role_profile());
    let environment = format!("[profile prod]\nrole_arn = {ROLE}\ncredential_source = Environment\n");
    for config in [process, environment] {
        let home = Home::new(IN_A_REGION).await.config(config);
        let home = home.with("AWS_ACCESS_KEY_ID", "FAKE-SOURCE").with("AWS_SECRET_ACCESS_KEY", "fake");
        save(&home, "my keys", output.to_string());
        assert_eq!(home.signer().await, ASSUMED_ACCESS_KEY_ID);
        assert_eq!(home.sim.log("AssumeRole")[0].access_key_id.as_deref(), Some("FAKE-SOURCE"));
    }
}

#[tokio::test]
async fn a_containers_role_is_fetched_from_its_own_address() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/credentials", listener.local_addr().unwrap());
    let keys = json!({ "AccessKeyId": "FAKE-POD", "SecretAccessKey": "fake", "Token": "fake", "Expiration": FUTURE });
    let router = axum::Router::new().fallback(async move || axum::Json(keys));
    tokio::spawn(axum::serve(listener, router).into_future());

    let by_default = Home::new("region = \"us-east-1\"").await;
    let by_profile = Home::new(IN_A_REGION).await.config("[profile prod]\ncredential_source = EcsContainer\n");
    for home in [by_default, by_profile] {
        assert_eq!(home.with("AWS_CONTAINER_CREDENTIALS_FULL_URI", &url).signer().await, "FAKE-POD");
    }
}
