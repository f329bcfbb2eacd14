//! `[defaults]`: the settings that a cloud has unless it sets its own.
//!
//! They are copied into each cloud's table before it is read. A copy keeps its place in the file, so
//! an error about it names the line that it was written on.

use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::cloud::PROVIDER_KEYS;
use super::location::SettingsText;
use super::{CloudSettings, Provider};

/// Tables of settings, which are inherited key by key. Any other table is one value.
const SECTIONS: [&str; 4] = ["batch", "budget", "cache", "history"];

pub fn apply(root: &mut DeTable, errors: &SettingsText) -> anyhow::Result<()> {
    let Some(defaults) = root.get("defaults").cloned() else { return Ok(()) };
    check(defaults.clone(), errors)?;
    let (Some(defaults), Some(clouds)) = (defaults.get_ref().as_table(), root.get_mut("clouds").and_then(as_table))
    else {
        return Ok(());
    };
    for cloud in clouds.iter_mut().filter_map(|(_, cloud)| as_table(cloud)) {
        let provider = cloud.get("provider").or(defaults.get("provider")).and_then(|name| name.get_ref().as_str());
        let mut inherited = defaults.clone();
        for (key, _) in PROVIDER_KEYS.iter().filter(|(_, owner)| provider != Some(owner.as_str())) {
            inherited.remove(*key);
        }
        inherit(cloud, &inherited);
    }
    Ok(())
}

/// Finds a mistake even in a default that no cloud uses yet.
fn check(mut defaults: Spanned<DeValue>, errors: &SettingsText) -> anyhow::Result<()> {
    let span = defaults.span();
    if let Some(table) = as_table(&mut defaults) {
        let any_provider = Spanned::new(span.clone(), DeValue::String(Provider::Aws.as_str().into()));
        table.entry(Spanned::new(span, "provider".into())).or_insert(any_provider);
    }
    let read: Result<CloudSettings, _> = serde_path_to_error::deserialize(ValueDeserializer::from(defaults));
    read.map(drop).map_err(|error| {
        let path = format!("defaults.{}", error.path());
        errors.toml_error(error.inner(), &format!("{}: ", path.trim_end_matches('.')))
    })
}

fn inherit<'a>(own: &mut DeTable<'a>, defaults: &DeTable<'a>) {
    for (key, default) in defaults.iter() {
        let name: &str = key.get_ref();
        match (own.get_mut(name).map(Spanned::get_mut), default.get_ref()) {
            (None, _) => drop(own.insert(key.clone(), default.clone())),
            // TOML has no null. Every switch is off by default, so this suits those too.
            (Some(DeValue::Boolean(false)), _) => drop(own.remove(name)),
            (Some(DeValue::Table(own)), DeValue::Table(defaults)) if SECTIONS.contains(&name) => inherit(own, defaults),
            (Some(_), _) => {}
        }
    }
}

fn as_table<'a, 'b>(value: &'a mut Spanned<DeValue<'b>>) -> Option<&'a mut DeTable<'b>> {
    match value.get_mut() {
        DeValue::Table(table) => Some(table),
        _ => None,
    }
}
