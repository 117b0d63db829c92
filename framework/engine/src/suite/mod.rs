//! The discovery phase: converts paths to parsed and validated tests.

mod audited_sources;
mod config_lookup;
mod digest;
mod directory_config;
mod discovery;
mod environment;
mod file;
mod labels;
mod prebuilt;
mod references;
mod root;
mod variant;

pub use self::config_lookup::{SUITE_FILE, find_config_file};
pub use self::digest::digest_sources;
pub use self::directory_config::DirectoryConfig;
pub use self::discovery::{DiscoveryOptions, Suite};
pub use self::environment::SuiteEnvironment;
pub use self::file::{LoadedTest, SCRIPT_EXTENSION, TestFile};
pub(crate) use self::labels::LabelledFile;
pub(crate) use self::prebuilt::ProgramOrigin;
pub use self::references::ResolvedFile;
pub use self::root::DEFAULT_SUITE;
pub(crate) use self::variant::{Variant, VariantSource};
