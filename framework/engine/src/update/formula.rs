//! Fits a formula of loop variables to numbers.
//!
//! A formula is a linear combination of terms. Gaussian elimination in floating point proposes the
//! coefficients, and the caller verifies each proposal exactly.

use std::collections::HashSet;
use std::fmt::Write;

/// The largest constant in a term such as `$thread.x % 8`.
const MAX_DIVISOR: i128 = 64;

/// The magnitude below which an eliminated term is rounding error.
const PIVOT_THRESHOLD: f64 = 1e-6;

/// The value of each variable, and the number that the formula must produce.
pub(super) struct Sample {
    pub(super) inputs: Vec<i128>,
    pub(super) output: f64,
}

/// A term of a formula. Each `usize` is an index into [`Sample::inputs`].
#[derive(Clone, Copy)]
enum Term {
    Variable(usize),
    Product(usize, usize),
    Remainder(usize, i128),
    Quotient(usize, i128),
}

impl Term {
    fn evaluate(self, inputs: &[i128]) -> f64 {
        match self {
            Self::Variable(index) => inputs[index] as f64,
            Self::Product(left, right) => inputs[left] as f64 * inputs[right] as f64,
            Self::Remainder(index, divisor) => (inputs[index] % divisor) as f64,
            Self::Quotient(index, divisor) => (inputs[index] / divisor) as f64,
        }
    }

    fn format(self, names: &[&str]) -> String {
        match self {
            Self::Variable(index) => format!("${}", names[index]),
            Self::Product(left, right) => format!("${} * ${}", names[left], names[right]),
            Self::Remainder(index, divisor) => format!("${} % {divisor}", names[index]),
            Self::Quotient(index, divisor) => format!("${} / {divisor}", names[index]),
        }
    }
}

/// Returns the simplest formula of the variables `names` that fits `samples` and satisfies
/// `is_correct`. With `is_integer`, the formula has only integers.
pub(super) fn find_formula(
    names: &[&str],
    samples: &[Sample],
    is_integer: bool,
    is_correct: impl Fn(&str) -> bool,
) -> Option<String> {
    let distinct_inputs: HashSet<_> = samples.iter().map(|sample| &sample.inputs).collect();
    for (index, terms) in list_term_sets(names, samples).iter().enumerate() {
        // With few samples, a non-linear formula fits any values.
        if index > 0 && distinct_inputs.len() <= terms.len() + 2 {
            continue;
        }
        let Some(coefficients) = solve_coefficients(terms, samples) else {
            continue;
        };
        let format_scaled = |scale: f64, round: &dyn Fn(f64) -> f64| {
            let scaled: Vec<_> = coefficients
                .iter()
                .map(|number| round(number * scale))
                .collect();
            format_formula(names, terms, &scaled)
        };
        let mut candidates = vec![format_scaled(1.0, &f64::round)];
        if is_integer {
            // The sum of an arithmetic series has halves as coefficients.
            candidates.push(format!("({}) / 2", format_scaled(2.0, &f64::round)));
        } else {
            for digit_count in [3, 6, 12] {
                let round = |number| format!("{number:.digit_count$}").parse().unwrap_or(number);
                candidates.push(format_scaled(1.0, &round));
            }
        }
        if let Some(text) = candidates.into_iter().find(|text| is_correct(text)) {
            return Some(text);
        }
    }
    None
}

/// Returns the sets of terms to try, with the simplest set first.
fn list_term_sets(names: &[&str], samples: &[Sample]) -> Vec<Vec<Term>> {
    let lane_index = names.iter().position(|name| *name == "lane");
    let is_varying = |index: &usize| {
        samples
            .iter()
            .any(|sample| sample.inputs[*index] != samples[0].inputs[*index])
    };
    let mut indices: Vec<_> = (0..names.len()).filter(is_varying).collect();
    indices.retain(|index| Some(*index) != lane_index);
    let linear_terms: Vec<_> = indices.iter().copied().map(Term::Variable).collect();
    let extend_linear = |terms: &[Term]| [linear_terms.as_slice(), terms].concat();
    let mut products = Vec::new();
    for (position, &left) in indices.iter().enumerate() {
        for &right in &indices[position..] {
            products.push(Term::Product(left, right));
        }
    }
    let mut sets = vec![linear_terms.clone(), extend_linear(&products)];
    for divisor in 2..=MAX_DIVISOR {
        for &index in &indices {
            sets.push(vec![Term::Quotient(index, divisor)]);
            sets.push(extend_linear(&[Term::Remainder(index, divisor)]));
            sets.push(extend_linear(&[Term::Quotient(index, divisor)]));
        }
    }
    // `$lane` depends on the wave size, and so is the last resort.
    if let Some(index) = lane_index {
        sets.push(extend_linear(&[Term::Variable(index)]));
    }
    sets
}

/// Returns the constant, followed by the coefficient of each of `terms`, or `None` if `samples`
/// clearly contradict each other. A term that the earlier terms determine has the coefficient 0.
fn solve_coefficients(terms: &[Term], samples: &[Sample]) -> Option<Vec<f64>> {
    let column_count = terms.len() + 1;
    let outputs = samples.iter().map(|sample| sample.output.abs());
    let max_residual = outputs.fold(1.0, f64::max) * 1e-2;
    // The reduced row for each column. The last element of a row is the output.
    let mut pivot_rows: Vec<Option<Vec<f64>>> = vec![None; column_count];
    for sample in samples {
        let mut row = vec![1.0];
        row.extend(terms.iter().map(|term| term.evaluate(&sample.inputs)));
        row.push(sample.output);
        let mut new_column = None;
        for (column, pivot_row) in pivot_rows.iter().enumerate() {
            let factor = row[column];
            match pivot_row {
                Some(pivot_row) => {
                    for (element, pivot) in row.iter_mut().zip(pivot_row) {
                        *element -= factor * pivot;
                    }
                }
                None if factor.abs() > PIVOT_THRESHOLD => {
                    new_column = Some(column);
                    break;
                }
                None => {}
            }
        }
        match new_column {
            Some(column) => {
                pivot_rows[column] = Some(row.iter().map(|element| element / row[column]).collect())
            }
            None if row[column_count].abs() > max_residual => return None,
            None => {}
        }
    }
    let mut coefficients = vec![0.0; column_count];
    for (column, row) in pivot_rows.iter().enumerate().rev() {
        if let Some(row) = row {
            let later_terms =
                (column + 1..column_count).map(|later| row[later] * coefficients[later]);
            coefficients[column] = row[column_count] - later_terms.sum::<f64>();
        }
    }
    Some(coefficients)
}

/// Formats the sum of `terms`. The first of `coefficients` is the constant.
fn format_formula(names: &[&str], terms: &[Term], coefficients: &[f64]) -> String {
    let mut summands = Vec::new();
    for (term, coefficient) in terms.iter().zip(&coefficients[1..]) {
        let mut text = term.format(names);
        if coefficient.abs() != 1.0 {
            let _ = write!(text, " * {}", coefficient.abs());
        }
        summands.push((*coefficient, text));
    }
    summands.push((coefficients[0], coefficients[0].abs().to_string()));
    summands.retain(|(coefficient, _)| *coefficient != 0.0);
    summands.sort_by_key(|(coefficient, _)| *coefficient < 0.0);
    let mut formula = String::new();
    for (coefficient, text) in summands {
        formula += match (formula.is_empty(), coefficient < 0.0) {
            (true, false) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (false, true) => " - ",
        };
        formula += &text;
    }
    formula
}
