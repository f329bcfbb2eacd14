//! Launch templates that clients create. Each has one version.

use super::launch::Launch;
use super::tags::{self, Tags};
use crate::sim::AWS_ACCOUNT;
use crate::sim::params::Params;
use crate::sim::wire::{Answer, Refusal, Reply, Request};
use crate::sim::world::{Time, World, aws_id, hash};
use crate::sim::xml::{Xml, timestamp};

#[derive(Clone)]
pub struct LaunchTemplate {
    pub id: String,
    pub name: String,
    created_at: Time,
    tags: Tags,
    data: Launch,
}

impl LaunchTemplate {
    pub fn launch(&self) -> Launch {
        let mut launch = self.data.clone();
        launch.spec = launch.spec.tag("aws:ec2launchtemplate:id", &self.id).tag("aws:ec2launchtemplate:version", "1");
        launch
    }
}

pub fn create(world: &mut World, request: &Request) -> Answer {
    let params = &request.params;
    let name = params.required("LaunchTemplateName")?;
    if world.launch_templates.iter().any(|(_, (_, template))| template.name == name) {
        let code = "InvalidLaunchTemplateName.AlreadyExistsException";
        return Err(Refusal::new(code, "Launch template name already in use."));
    }
    let data = params.structure("LaunchTemplateData");
    if data.iter().len() == 0 {
        return Err(Refusal::missing("LaunchTemplateData"));
    }
    let template = LaunchTemplate {
        // Hashed again, to differ from the ids of the groups' templates.
        id: aws_id("lt", hash(&world.launch_templates.next_id("lt"))),
        name: name.to_owned(),
        created_at: world.now,
        tags: tags::specified(params, "launch-template")?,
        data: Launch::new().with(&data)?,
    };
    world.launch_templates.put(&template.id, template.clone());
    Ok(reply(request, &template))
}

pub fn delete(world: &mut World, request: &Request) -> Answer {
    let template = find(world, &request.params)?.clone();
    world.launch_templates.remove(&template.id);
    Ok(reply(request, &template))
}

/// `reference` has the template's id or name, and may have a version.
pub fn find<'a>(world: &'a World, reference: &Params) -> Result<&'a LaunchTemplate, Refusal> {
    let missing = |code, name| Refusal::new(code, format!("The specified launch template, {name}, does not exist."));
    let templates = &world.launch_templates;
    let template = match (reference.get("LaunchTemplateId"), reference.get("LaunchTemplateName")) {
        (Some(id), None) => templates.get(id).ok_or_else(|| missing("InvalidLaunchTemplateId.NotFound", id))?,
        (None, Some(name)) => {
            let found = templates.iter().map(|(_, (_, template))| template).find(|template| template.name == name);
            found.ok_or_else(|| missing("InvalidLaunchTemplateName.NotFoundException", name))?
        }
        _ => return Err(Refusal::new("InvalidParameterCombination", "Give either a launch template ID or a name.")),
    };
    match reference.get("Version") {
        None | Some("1" | "$Latest" | "$Default") => Ok(template),
        // At the top of a request, `Version` is that of the API.
        Some(_) if reference.get("Action").is_some() => Ok(template),
        Some(version) => {
            let message = format!("Could not find launch template version {version}.");
            Err(Refusal::new("InvalidLaunchTemplateId.VersionNotFound", message))
        }
    }
}

fn reply(request: &Request, template: &LaunchTemplate) -> Reply {
    Xml::ec2_reply(request, |xml| {
        xml.nest("launchTemplate", |xml| {
            xml.text("launchTemplateId", &template.id).text("launchTemplateName", &template.name);
            xml.text("createTime", timestamp(template.created_at));
            xml.text("createdBy", format!("arn:aws:iam::{AWS_ACCOUNT}:user/simulated"));
            xml.text("defaultVersionNumber", 1).text("latestVersionNumber", 1).tag_set(&template.tags);
        });
    })
}
