//! The languages and features that tests may reference.

use std::collections::BTreeMap;
use std::path::PathBuf;

use dbgtest_core::language::Language;
use dbgtest_script::{FeatureCatalog, FeatureRegistry};

/// The declared languages and features, which are known without probing any tool.
#[derive(Debug, Clone, Default)]
pub struct SuiteEnvironment {
    /// The languages.
    pub languages: Vec<Language>,
    /// The feature names other than the test language's built-in features and the aspects.
    pub features: Vec<String>,
    /// The features of the supported debuggers, compilers and GPU vendors.
    pub catalog: FeatureCatalog,
    /// The probe source of each built-in `aspect.` feature.
    pub aspects: BTreeMap<String, PathBuf>,
    /// Whether each discovered file is audited whole, in place of the file's tests.
    pub audits_sources: bool,
}

impl SuiteEnvironment {
    /// Returns the names against which conditions are validated.
    pub fn create_feature_registry(&self) -> FeatureRegistry {
        FeatureRegistry {
            catalog: self.catalog.clone(),
            languages: self
                .languages
                .iter()
                .map(|language| language.name.clone())
                .collect(),
            features: self
                .features
                .iter()
                .chain(self.aspects.keys())
                .cloned()
                .collect(),
        }
    }

    /// Returns whether `name` is a language with GPU code.
    pub fn is_gpu_language(&self, name: &str) -> bool {
        self.languages
            .iter()
            .any(|language| language.name == name && language.has_gpu_code)
    }

    /// Returns the names of the languages with GPU code.
    pub fn list_gpu_languages(&self) -> impl Iterator<Item = &str> {
        self.languages
            .iter()
            .filter(|language| language.has_gpu_code)
            .map(|language| language.name.as_str())
    }
}
