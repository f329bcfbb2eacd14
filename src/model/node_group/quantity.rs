//! Kubernetes quantities, such as `1500m`, `100Gi` and `5e9`.

/// Powers of 1024, from the first.
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Powers of 1000, from 10^-9.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// The amount in whole units, such as CPUs or bytes. None if it is negative, or if Kubernetes would
/// not take it.
pub fn parse(text: &str) -> Option<f64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let suffix_start = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (digits, suffix) = text.split_at(suffix_start);
    let amount = match BINARY_SUFFIXES.iter().position(|binary| *binary == suffix) {
        Some(index) => digits.parse::<f64>().ok()? * 1024f64.powi(index as i32 + 1),
        // Parsed as one number, since multiplying by a power of ten would round twice.
        None => format!("{digits}e{}", decimal_exponent(suffix)?).parse().ok()?,
    };
    (amount <= i64::MAX as f64).then_some(amount)
}

fn decimal_exponent(suffix: &str) -> Option<i32> {
    match DECIMAL_SUFFIXES.iter().position(|decimal| *decimal == suffix) {
        Some(index) => Some(3 * index as i32 - 9),
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn every_form_is_read_and_near_misses_are_not() {
        for (text, amount) in
            [("4", 4.0), ("+.5", 0.5), ("1500m", 1.5), ("1.5Ki", 1536.0), ("2G", 2e9), ("5e3", 5e3), ("1E", 1e18)]
        {
            assert_eq!(parse(text), Some(amount), "{text}");
        }
        for text in ["", "Gi", ".", "-1", "1.2.3", "8GB", "8gi", "1K", "1e", "1e999", "9Ei", "NaN", "inf", "４"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
