//! An SDK repeats a call after a server error, and not after a 400.

use fleetgate::sim::{Fault, InstanceSpec};

use super::{RUN, records, start};

#[tokio::test]
async fn only_a_write_that_is_safe_to_repeat_gets_a_server_error() {
    let (app, tool) = start("").await;
    for (number, fault) in
        [Fault::DropReply, Fault::DropRequest, Fault::Truncated, Fault::Garbled].into_iter().enumerate()
    {
        let id = app.sim.ec2().launch(InstanceSpec::default());
        for (form, status, code) in [
            (RUN.to_owned(), 400, "OutcomeUnknown"),
            (format!("RebootInstances&InstanceId.1={id}"), 400, "OutcomeUnknown"),
            (format!("{RUN}&ClientToken=token-{number}"), 503, "Unavailable"),
            (format!("TerminateInstances&InstanceId.1={id}"), 503, "Unavailable"),
        ] {
            let action = form.split('&').next().unwrap();
            app.sim.reset_calls();
            app.sim.fail_next(action, 1, fault.clone());
            tool.call(&form).await.assert_error(status, code, "may have taken effect");
            assert_eq!(app.sim.calls(action), 1);
        }
    }
    assert!(records(&app.setup).await.iter().all(|(_, state, _)| state == "unknown"));
}

#[tokio::test]
async fn a_read_whose_reply_was_lost_is_left_to_the_tool_to_repeat() {
    let (app, tool) = start("").await;
    app.sim.fail_next("DescribeVolumes", 1, Fault::DropReply);
    tool.call("DescribeVolumes").await.assert_error(503, "Unavailable", "");
    assert_eq!(app.sim.calls("DescribeVolumes"), 1);
}

#[tokio::test]
async fn ec2s_own_server_error_is_passed_on_only_where_a_repeat_is_safe() {
    let (app, tool) = start("").await;
    app.sim.fail("RunInstances", Fault::ErrorAfterApply);
    tool.call(RUN).await.assert_error(400, "OutcomeUnknown", "may have taken effect");
    assert!(tool.call(&format!("{RUN}&ClientToken=token")).await.status >= 500);
    assert_eq!(app.sim.calls("RunInstances"), 2);
}
