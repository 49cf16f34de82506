//! What a report says of the machine that made it.

use std::process::Command;

use serde::Serialize;

#[derive(Serialize)]
pub struct Machine {
    pub cpu: String,
    pub cores: usize,
    pub system: String,
    pub compiler: String,
}

fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).env("LC_ALL", "C").output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn cpu() -> Option<String> {
    let Some(listing) = output_of("lscpu", &[]) else {
        return output_of("sysctl", &["-n", "machdep.cpu.brand_string"]);
    };
    let field = |label| listing.lines().find_map(|line| line.strip_prefix(label)).map(str::trim);
    let name = field("Model name:")?;
    // A virtual machine may give every generation the same name.
    Some(match field("CPU family:").zip(field("Model:")) {
        Some((family, model)) => format!("{name} (family {family}, model {model})"),
        None => name.to_owned(),
    })
}

impl Machine {
    pub fn this_one() -> Self {
        let unknown = || "unknown".to_owned();
        Self {
            cpu: cpu().unwrap_or_else(unknown),
            cores: crate::race::cores(),
            system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            compiler: output_of("rustc", &["--version"]).unwrap_or_else(unknown),
        }
    }
}
