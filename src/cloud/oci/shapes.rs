//! The size of a node: from the pool for a flexible shape, from Compute for a fixed one.

use serde::Deserialize;

use super::api::Api;
use super::error::not_found_as_denied;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::model::node_group::{GpuMaker, Launch, Machine};
use crate::text::quoted;

#[derive(Clone, Copy, Deserialize)]
pub struct Size {
    ocpus: Option<f64>,
    #[serde(rename = "memoryInGBs")]
    memory_gib: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shape {
    shape: String,
    #[serde(flatten)]
    size: Size,
    gpus: Option<u32>,
    is_flexible: Option<bool>,
}

pub fn launch(shape: String, size: Option<Size>) -> Launch {
    // A pool's own size says nothing of GPUs.
    match size.filter(|_| !has_gpus(&shape)).and_then(|size| machine(&shape, size, 0)) {
        Some(machine) => Launch::Sized { instance_type: Some(shape), machine },
        None => Launch::Type(shape),
    }
}

pub async fn fixed(api: &Api, compartment: &str, name: &str, options: CallOptions) -> Result<Machine, CloudError> {
    let request = api.compute("ListShapes", &["shapes"]).query("compartmentId", compartment).query("shape", name);
    let shapes: Vec<Shape> = api.list(&request, options).await.map_err(not_found_as_denied)?;
    let error = |kind, why| CloudError::new(kind, format!("the shape {} {why}", quoted(name)));
    match shapes.into_iter().find(|shape| shape.shape == name) {
        None => Err(error(Kind::NotFound, "is not offered in the pool's compartment")),
        Some(Shape { is_flexible: Some(true), .. }) => {
            Err(error(Kind::Unsupported, "is flexible, and the pool does not give both its OCPUs and its memory"))
        }
        Some(Shape { size, gpus, .. }) => {
            machine(name, size, gpus.unwrap_or(0)).ok_or_else(|| CloudError::unreadable("the shape has no size"))
        }
    }
}

pub fn has_gpus(shape: &str) -> bool {
    shape.contains("GPU")
}

/// AMD's cards are the Instinct MI series.
pub fn gpu_maker(shape: &str) -> GpuMaker {
    if shape.contains(".MI") { GpuMaker::Amd } else { GpuMaker::Nvidia }
}

fn machine(shape: &str, Size { ocpus, memory_gib }: Size, gpu: u32) -> Option<Machine> {
    let (ocpus, memory_gib) = ocpus.zip(memory_gib).filter(|(ocpus, memory)| *ocpus > 0.0 && *memory > 0.0)?;
    let arm = shape.split('.').find_map(|part| arm_cpus_per_ocpu(shape, part));
    Some(Machine {
        cpu: (ocpus * arm.unwrap_or(2.0)).ceil() as u32,
        threads_per_core: None,
        memory_mib: (memory_gib * 1024.0).round() as u64,
        gpu,
        gpu_maker: (gpu > 0).then(|| gpu_maker(shape)),
        architecture: Some(if arm.is_some() { "arm64" } else { "amd64" }.to_owned()),
    })
}

/// None unless this part of a shape's name stands for an Arm processor.
fn arm_cpus_per_ocpu(shape: &str, part: &str) -> Option<f64> {
    let is_series = |prefix: &str| part.strip_prefix(prefix).is_some_and(|number| number.parse::<u32>().is_ok());
    match part {
        // The generic Ampere shape is an A1.
        "A1" | "Ampere" => Some(1.0),
        // NVIDIA's Grace, as in `BM.GPU.GB200.4`.
        _ if is_series("GB") => Some(1.0),
        // In `BM.GPU.A10.4` it is the card that is called A10.
        _ if is_series("A") && !has_gpus(shape) => Some(2.0),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_gives_the_threads_and_the_architecture() {
        for (shape, cpu, architecture) in [
            ("VM.Standard.E4.Flex", 8, "amd64"),
            ("VM.Standard.A1.Flex", 4, "arm64"),
            ("VM.Standard.A2.Flex", 8, "arm64"),
            ("VM.Standard.AMD.Generic", 8, "amd64"),
            ("VM.GPU.A10.1", 8, "amd64"),
        ] {
            let machine = machine(shape, Size { ocpus: Some(4.0), memory_gib: Some(1.5) }, 0).unwrap();
            assert_eq!((machine.cpu, machine.memory_mib), (cpu, 1536), "{shape}");
            assert_eq!(machine.architecture.unwrap(), architecture, "{shape}");
        }
    }
}
