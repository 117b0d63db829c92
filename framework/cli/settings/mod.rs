//! Merges the layers of settings. In descending precedence, the layers are the flags, the
//! `DBGTEST_*` variables, the selected profile, and the top level of `dbgtest.toml`.

mod file;
mod layer;
mod recovery;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ArgMatches;
use dbgtest_core::environment::Environment;
use dbgtest_engine::diagnostic::{FileDiagnostic, format_relative_path, suggest_name};
use dbgtest_engine::suite::DEFAULT_SUITE;

pub use self::file::{CONFIG_FILE, ConfigFile};
use self::layer::Layer;
pub use self::recovery::recover_paths;
use crate::named_tools::validate_debugger_names;
use crate::options::Options;

/// The effective options, and the origin of each value.
pub struct Settings {
    pub options: Options,
    pub config_file: Option<ConfigFile>,
    /// The merged layers, without default values.
    explicit_settings: Layer,
}

impl Settings {
    /// Returns the settings of a parsed command line.
    pub fn from_matches(
        matches: &ArgMatches,
        environment: &Environment,
    ) -> Result<Self, FileDiagnostic> {
        let flags = layer::read_flags(matches);
        let variables = layer::read_environment(environment)?;
        let find_value = |name| flags.get(name).or(variables.get(name))?.values.first();
        let current_directory = std::env::current_dir().map_err(|error| {
            FileDiagnostic::new(format!("cannot get the current directory: {error}"))
        })?;
        let config_path = match find_value("config") {
            Some(path) => Some(current_directory.join(path)),
            None => ConfigFile::find_nearest(&current_directory)?,
        };
        let mut layers = Vec::new();
        let mut config_file = None;
        if let Some(path) = config_path {
            let file = ConfigFile::read_file(&path)?;
            layers.push(file.base_layer.clone());
            config_file = Some(file);
        }
        if let Some(name) = find_value("profile") {
            layers.push(find_profile(config_file.as_ref(), &name.to_string_lossy())?);
        }
        layers.extend([variables, flags]);

        let explicit_settings = merge_layers(layers);
        let options = layer::parse_options(&explicit_settings).map_err(convert_clap_error)?;
        validate_debugger_names(&options.debugger)?;
        Ok(Self {
            options,
            config_file,
            explicit_settings,
        })
    }

    /// Returns the settings of the command-line `arguments`.
    pub fn from_arguments(
        arguments: &[OsString],
        environment: &Environment,
    ) -> Result<Self, FileDiagnostic> {
        let matches = layer::PARSER
            .clone()
            .try_get_matches_from(arguments)
            .map_err(convert_clap_error)?;
        let mut settings = Self::from_matches(&matches, environment)?;
        // Only the `run` command fills in a `?`, which must not pass as a check in the library.
        settings.options.update = false;
        Ok(settings)
    }

    /// Returns the name, value and origin of each option that has a value.
    pub fn list_values(&self) -> Vec<(&'static str, String, &str)> {
        let mut values = Vec::new();
        for (name, option) in layer::list_options() {
            if let Some(setting) = self.explicit_settings.get(name) {
                values.push((
                    name,
                    setting.values.join(", ".as_ref()).display().to_string(),
                    setting.origin.as_str(),
                ));
            } else if let Some(default) = option.get_default_values().first()
                && default != "false"
            {
                values.push((name, default.display().to_string(), "default"));
            }
        }
        values
    }

    /// Returns whether any layer sets the option `name`.
    pub fn is_explicit(&self, name: &str) -> bool {
        self.explicit_settings.contains_key(name)
    }

    /// Returns the origin of the option `name`, for use in an error message.
    pub fn get_origin(&self, name: &str) -> &str {
        match self.explicit_settings.get(name) {
            Some(setting) => &setting.origin,
            None => "the default",
        }
    }

    /// Returns the first of: `--suite`, the `gpu-tests` directory beside the configuration file,
    /// and the configuration file's directory.
    pub fn find_suite_directory(&self) -> Option<PathBuf> {
        if let Some(suite) = &self.options.suite {
            return Some(suite.clone());
        }
        let config_directory = self.config_file.as_ref()?.source.path.parent()?;
        let suite = config_directory.join(DEFAULT_SUITE);
        if suite.is_dir() {
            Some(suite)
        } else {
            Some(config_directory.to_owned())
        }
    }
}

/// Merges `layers`, which are in ascending precedence.
fn merge_layers(layers: Vec<Layer>) -> Layer {
    let mut merged_layer = Layer::new();
    for mut layer in layers {
        // Requirements accumulate, so that a flag cannot silently remove a profile's requirement.
        if let Some(setting) = layer.get_mut("require")
            && let Some(inherited) = merged_layer.get("require")
        {
            setting.values.extend_from_slice(&inherited.values);
            setting.origin = format!("{}, {}", setting.origin, inherited.origin);
        }
        if layer.contains_key("verbose") || layer.contains_key("quiet") {
            merged_layer.retain(|name, _| !matches!(*name, "verbose" | "quiet"));
        }
        merged_layer.extend(layer);
    }
    merged_layer
}

fn find_profile(config_file: Option<&ConfigFile>, name: &str) -> Result<Layer, FileDiagnostic> {
    let Some(file) = config_file else {
        let message = format!("cannot load the profile `{name}`: no {CONFIG_FILE} was found");
        return Err(FileDiagnostic::new(message).with_help("specify a file with --config"));
    };
    if let Some(profile) = file.profiles.get(name) {
        return Ok(profile.clone());
    }
    let help = if file.profiles.is_empty() {
        format!("add a [profile.{name}] table")
    } else {
        suggest_name(name, file.profiles.keys().map(String::as_str))
    };
    let message = format!(
        "{} has no profile `{name}`",
        format_relative_path(&file.source.path)
    );
    Err(FileDiagnostic::new(message).with_help(help))
}

fn convert_clap_error(error: clap::Error) -> FileDiagnostic {
    let text = error.to_string();
    FileDiagnostic::new(
        text.trim_start_matches("error: ")
            .lines()
            .next()
            .unwrap_or_default(),
    )
}
