//! Compares JSON and JUnit output with the release's. The current version may add keys, elements and attributes.

use std::collections::BTreeSet;
use std::mem::discriminant;

use regex::Regex;
use serde_json::Value;

/// Asserts that `actual` has every key of `released`, recursively, with an equal value. Under one of `volatile_keys`,
/// only keys and JSON types are compared. `path` identifies `released` in the panic message.
pub fn assert_json_compatible(
    path: &str,
    released: &Value,
    actual: &Value,
    volatile_keys: &[&str],
) {
    match (released, actual) {
        (Value::Object(released), Value::Object(actual)) => {
            for (key, released_value) in released {
                let path = format!("{path}.{key}");
                let actual_value = actual
                    .get(key)
                    .unwrap_or_else(|| panic!("{path} is missing"));
                if volatile_keys.contains(&key.as_str()) {
                    assert_types_compatible(&path, released_value, actual_value);
                } else {
                    assert_json_compatible(&path, released_value, actual_value, volatile_keys);
                }
            }
        }
        (Value::Array(released), Value::Array(actual)) if released.len() == actual.len() => {
            for (index, released_element) in released.iter().enumerate() {
                assert_json_compatible(
                    &format!("{path}[{index}]"),
                    released_element,
                    &actual[index],
                    volatile_keys,
                );
            }
        }
        // The release's `merge` could change the last bit of a float that it copied.
        (Value::Number(released), Value::Number(actual))
            if released.is_f64() && actual.is_f64() =>
        {
            let [released, actual] = [released, actual].map(|number| number.as_f64().unwrap());
            assert!(
                (released.next_down()..=released.next_up()).contains(&actual),
                "{path} is {actual}, and {released} in the release"
            );
        }
        _ => assert_eq!(actual, released, "{path} differs from the release"),
    }
}

fn assert_types_compatible(path: &str, released: &Value, actual: &Value) {
    let has_same_type =
        discriminant(released) == discriminant(actual) && released.is_u64() == actual.is_u64();
    assert!(
        has_same_type,
        "{path} changed type: the release has {released}, found {actual}"
    );
    match released {
        Value::Object(members) => {
            for (key, released_value) in members {
                assert_types_compatible(&format!("{path}.{key}"), released_value, &actual[key]);
            }
        }
        Value::Array(elements) if !elements.is_empty() => {
            assert_types_compatible(&format!("{path}[0]"), &elements[0], &actual[0]);
        }
        _ => {}
    }
}

/// Asserts that the JUnit report `actual` has every element and attribute of `released`. Text content and the values of
/// `message` and `time` are not compared.
pub fn assert_junit_compatible(report_name: &str, released: &str, actual: &str) {
    let released_paths = collect_xml_paths(released);
    assert!(
        released_paths.iter().any(|path| path.contains("/testcase")),
        "{report_name} has no test case"
    );
    let actual_paths = collect_xml_paths(actual);
    let missing: Vec<_> = released_paths.difference(&actual_paths).collect();
    assert!(missing.is_empty(), "{report_name} lacks {missing:#?}");
}

/// Returns a path such as `/testsuites[dbgtest]/testsuite[a]/@tests=2` for each element and attribute in `xml`.
pub fn collect_xml_paths(xml: &str) -> BTreeSet<String> {
    let tag_pattern = Regex::new(r#"<(/?)([\w-]+)((?:\s+[\w-]+="[^"]*")*)\s*(/?)>"#).unwrap();
    let attribute_pattern = Regex::new(r#"([\w-]+)="([^"]*)""#).unwrap();
    let mut paths = BTreeSet::new();
    let mut open_elements = Vec::new();
    for tag in tag_pattern.captures_iter(xml) {
        let (_, [end_tag_slash, element, attributes, empty_element_slash]) = tag.extract();
        if !end_tag_slash.is_empty() {
            open_elements.pop();
            continue;
        }
        let attributes: Vec<_> = attribute_pattern
            .captures_iter(attributes)
            .map(|pair| pair.extract().1)
            .collect();
        match attributes.iter().find(|[key, _]| *key == "name") {
            Some([_, name]) => open_elements.push(format!("/{element}[{name}]")),
            None => open_elements.push(format!("/{element}")),
        }
        let path = open_elements.concat();
        for [key, value] in attributes {
            match key {
                "message" | "time" => paths.insert(format!("{path}/@{key}")),
                _ => paths.insert(format!("{path}/@{key}={value}")),
            };
        }
        paths.insert(path);
        if !empty_element_slash.is_empty() {
            open_elements.pop();
        }
    }
    paths
}
