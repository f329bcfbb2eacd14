//! Simulated clouds that speak the real wire protocols on one loopback listener.
//!
//! The simulator shares no encoder, filter or signer with the gateway, so their mistakes cannot cancel out.
//! Launch delays, lag, visibility and throttling follow the [`Clock`]; latency is real time.
//!
//! ```no_run
//! # use fleetgate::sim::{Fault, InstanceSpec, Rule, Sim, SimOptions};
//! # async fn example() -> std::io::Result<()> {
//! let sim = Sim::start(SimOptions::default()).await?;
//! let ids = sim.ec2().seed(500);
//! let web = sim.ec2().launch(InstanceSpec::default().tag("team", "web"));
//! sim.ec2().configure(|ec2| ec2.not_found_names_one = true);
//!
//! sim.fail_next("DescribeInstances", 2, Fault::Throttle);
//! sim.inject(Rule::new("DescribeInstances", Fault::Unavailable).containing("NextToken"));
//! sim.heal();
//!
//! let gate = sim.hold_next("DescribeInstances");
//! // Point a client at `sim.endpoint()` and start a read, then:
//! gate.arrived().await;
//! sim.ec2().remove(&web);
//! gate.release();
//!
//! assert_eq!(sim.calls("DescribeInstances"), 1);
//! assert_eq!(sim.log("DescribeInstances")[0].params.list("InstanceId"), [web.as_str()]);
//! # Ok(()) }
//! ```
//!
//! | To steer | Use |
//! |---|---|
//! | Instances, reservations, images | [`Sim::ec2`], [`Ec2Switches`] |
//! | Node groups of any [`Provider`] | [`Sim::groups`], [`GroupSpec`], [`GroupSwitches`] |
//! | SSM parameters | [`Sim::ssm`] |
//! | SQS queues | [`Sim::sqs`] |
//! | Credentials | [`Sim::write_tencent_credentials`], [`Sim::write_oci_config`]; AWS takes any, until [`Sim::add_aws_key`] |
//!
//! An action is named as on the wire, or by its operation name on OCI; `"*"` means every action.
//! Methods that steer a named thing panic if it does not exist, as that is a mistake in the test.

mod autoscaling;
mod aws_keys;
mod calls;
mod control;
mod ec2;
mod faults;
mod gate;
mod groups;
mod oci;
mod params;
mod populate;
mod server;
mod sign_in;
mod sqs;
mod ssm;
mod sts;
mod tencent;
#[cfg(test)]
mod tests;
mod throttle;
mod types;
mod wire;
mod world;
mod xml;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::net::TcpSocket;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::calls::Call;
pub use self::ec2::{Ec2, Ec2Switches, ImageSpec, InstanceSpec, InstanceState, ReservationSpec};
pub use self::faults::{Fault, Rule};
pub use self::gate::Gate;
pub use self::groups::{
    GroupSpec, GroupSwitches, Groups, LaunchSource, Launches, Node, NodeState, Provider, Removal, RemovalCause,
    RepeatedRemoval, Write,
};
pub use self::oci::{OCI_CLUSTER, OCI_COMPARTMENT, OCI_FINGERPRINT, OCI_REGION, OCI_TENANCY, OCI_USER, OciKey};
pub use self::params::Params;
pub use self::populate::{DISCOVERY_TAG, KUBERNETES_VERSION};
pub use self::sign_in::SIGNED_IN_ACCESS_KEY_ID;
pub use self::sqs::Sqs;
pub use self::ssm::Ssm;
pub use self::sts::ASSUMED_ACCESS_KEY_ID;
pub use self::tencent::{
    TENCENT_REGION, TENCENT_SECRET_ID, TENCENT_SECRET_KEY, TENCENT_TEMPORARY_SECRET_ID, TENCENT_TOKEN,
};
pub use self::throttle::Throttle;
pub use self::wire::Service;
use self::world::World;
use crate::clock::Clock;

/// The simulated AWS account.
pub const AWS_ACCOUNT: &str = "123456789012";
/// The simulated AWS region, whose zones end in `a`, `b` and `c`.
pub const AWS_REGION: &str = "us-east-1";

#[derive(Clone, Debug)]
pub struct SimOptions {
    /// Must be a loopback address.
    pub listen: SocketAddr,
    pub clock: Clock,
    pub latency: Duration,
    pub throttle: Option<Throttle>,
}

impl Default for SimOptions {
    fn default() -> Self {
        let listen = (Ipv4Addr::LOCALHOST, 0).into();
        Self { listen, clock: Clock::default(), latency: Duration::ZERO, throttle: None }
    }
}

/// A running simulator. It stops when the last clone is dropped.
#[derive(Clone)]
pub struct Sim {
    state: Arc<State>,
    /// Absent in the control API's own handle, which must not keep the simulator alive.
    _running: Option<Arc<DropGuard>>,
}

/// What the listener and the handles share.
struct State {
    address: SocketAddr,
    clock: Clock,
    world: Mutex<World>,
    calls: Mutex<calls::Calls>,
    faults: Mutex<faults::Faults>,
    gates: Mutex<gate::Gates>,
    pace: Mutex<throttle::Pace>,
    stopped: CancellationToken,
}

impl State {
    /// The clouds' contents, brought up to the present.
    fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock();
        world.advance_to(self.clock.now());
        world
    }
}

impl Sim {
    pub async fn start(options: SimOptions) -> io::Result<Self> {
        let SimOptions { listen, clock, latency, throttle } = options;
        if !listen.ip().is_loopback() {
            let reason = format!("the simulator listens only on loopback; use 127.0.0.1 instead of {}", listen.ip());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        }
        let socket = if listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(listen)?;
        let listener = socket.listen(4096)?;
        let state = Arc::new(State {
            address: listener.local_addr()?,
            world: Mutex::default(),
            clock,
            calls: Mutex::default(),
            faults: Mutex::default(),
            gates: Mutex::default(),
            pace: Mutex::default(),
            stopped: CancellationToken::new(),
        });
        tokio::spawn(server::serve(listener, state.clone()));
        let sim = Self { _running: Some(Arc::new(state.stopped.clone().drop_guard())), state };
        sim.set_latency("*", latency);
        sim.set_throttle("*", throttle);
        Ok(sim)
    }

    /// The URL of every service of every cloud, without a trailing slash.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.state.address)
    }

    pub fn ec2(&self) -> Ec2<'_> {
        Ec2(&self.state)
    }

    pub fn groups(&self) -> Groups<'_> {
        Groups(&self.state)
    }

    pub fn sqs(&self) -> Sqs<'_> {
        Sqs(&self.state)
    }

    pub fn ssm(&self) -> Ssm<'_> {
        Ssm(&self.state)
    }

    /// The account that `GetCallerIdentity` names on AWS and Tencent, and the end of the tenancy's id in OCI config
    /// files that are written from now on. Resources keep their owners.
    pub fn set_account(&self, account: &str) {
        self.state.world().account = Some(account.to_owned());
    }

    /// Calls of `action` that have arrived, whether answered, throttled, failed or held.
    pub fn calls(&self, action: &str) -> usize {
        self.state.calls.lock().count(action)
    }

    pub fn total_calls(&self) -> usize {
        self.calls("*")
    }

    /// Forgets the counts and the log.
    pub fn reset_calls(&self) {
        self.state.calls.lock().reset();
    }

    /// The latest calls of `action`, oldest first. The log holds 10,000 calls or 200,000 parameters.
    pub fn log(&self, action: &str) -> Vec<Call> {
        self.state.calls.lock().log(action)
    }

    /// A call takes effect on arrival, and its reply leaves `latency` later.
    pub fn set_latency(&self, action: &str, latency: Duration) {
        self.state.pace.lock().set_latency(action, latency);
    }

    /// Limits `action`, starting from a full bucket. With `"*"` each of the clouds' own buckets gets the limit:
    /// one for each action of EC2 and Tencent, and one for each other service but SQS.
    pub fn set_throttle(&self, action: &str, throttle: Option<Throttle>) {
        self.state.pace.lock().set_throttle(action, throttle);
    }

    /// Fails every call of `action` until [`Sim::heal`].
    pub fn fail(&self, action: &str, fault: Fault) {
        self.inject(Rule::new(action, fault));
    }

    pub fn fail_next(&self, action: &str, times: usize, fault: Fault) {
        self.inject(Rule::new(action, fault).times(times));
    }

    /// Adds a fault with conditions. Of several rules that apply to a call, the oldest wins.
    pub fn inject(&self, rule: Rule) {
        self.state.faults.lock().add(rule);
    }

    /// Removes every fault and drops the connections that hang. Latency, throttles, switches and gates stay.
    pub fn heal(&self) {
        self.state.faults.lock().heal();
    }

    /// The next call of `action` is evaluated and applied, but its reply waits for the gate.
    pub fn hold_next(&self, action: &str) -> Gate {
        self.hold_next_containing(action, "")
    }

    /// Like [`Sim::hold_next`], for the next call with `text` in a parameter's name or value.
    pub fn hold_next_containing(&self, action: &str, text: &str) -> Gate {
        self.state.gates.lock().add(action, text, gate::Stage::Reply)
    }

    /// The next call of `action` waits for the gate and is then applied, even if its caller has gone.
    pub fn hold_next_request(&self, action: &str) -> Gate {
        self.state.gates.lock().add(action, "", gate::Stage::Request)
    }
}

/// Whether a steering `pattern` covers `action`.
fn covers(pattern: &str, action: &str) -> bool {
    pattern == "*" || pattern == action
}
