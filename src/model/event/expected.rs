//! How to tell that EC2 has caught up with an event. It decides when to stop reading an instance
//! again, never what is served.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum InstanceState {
    Pending,
    Running,
    Stopping,
    Stopped,
    ShuttingDown,
    Terminated,
}

impl InstanceState {
    /// Whether this is `announced`, or where `announced` leads by itself. Nothing follows
    /// termination, so that ends every wait.
    fn has_reached(self, announced: Self) -> bool {
        self == announced
            || matches!(
                (announced, self),
                (Self::Pending, Self::Running) | (Self::Stopping, Self::Stopped) | (_, Self::Terminated)
            )
    }
}

/// The default expects nothing, as after a warning, which precedes any change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expected {
    pub state: Option<InstanceState>,
    /// The record should differ from the one before, in any way.
    pub difference: bool,
}

impl Expected {
    pub const DIFFERENCE: Self = Self { state: None, difference: true };

    pub fn state(state: InstanceState) -> Self {
        Self { state: Some(state), difference: false }
    }

    /// Both events' expectations. Events come in any order, so the state that is further on wins.
    pub fn and(self, later: Self) -> Self {
        let state = match (self.state, later.state) {
            (Some(first), Some(second)) if first.has_reached(second) => Some(first),
            (first, second) => second.or(first),
        };
        Self { state, difference: self.difference || later.difference }
    }

    /// `state` is `None` for an instance that EC2 does not know.
    pub fn is_met(self, state: Option<InstanceState>, has_changed: bool) -> bool {
        let has_reached = |announced| state.is_some_and(|state| state.has_reached(announced));
        self.state.is_none_or(has_reached) && (has_changed || !self.difference)
    }
}
