use proptest::prelude::*;
use serde_json::json;

use super::*;

const HEAD: &str = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\n";
const KEPT: &str = include_str!("../../../../tests/fixtures/manifests/kept.yaml");

fn read(text: &str) -> Result<Manifest, ManifestError> {
    match Parsed::read(text, &WantedClass::TheOnly, None)? {
        Parsed::Manifest(manifest) => Ok(manifest),
        Parsed::Fields(fields) => panic!("not a manifest: {fields}"),
    }
}

#[test]
fn scalars_stay_as_they_are_written() {
    let text = "a: [012345678901, 1.30, 1e3, no, 2025-06-01, 0x1f, 'null', !!str null, ~, null]\nb:\n7: x";
    let list = json!(["012345678901", "1.30", "1e3", "no", "2025-06-01", "0x1f", "null", "null", null, null]);
    assert_eq!(yaml::documents(text), Ok(vec![json!({ "a": list, "b": null, "7": "x" })]));
}

#[test]
fn own_members_win_over_merged_ones_and_earlier_merges_over_later_ones() {
    let merged = yaml::documents("- &a {x: a, y: a}\n- &b {y: b, z: b}\n- {x: own, <<: [*a, *b]}").unwrap();
    assert_eq!(merged[0][2], json!({ "x": "own", "y": "a", "z": "b" }));
}

#[test]
fn what_aliases_would_build_is_counted_before_it_is_built() {
    let levels = |count: usize, level: &dyn Fn(usize) -> String| {
        let rest: String = (1..count).map(|number| format!("- &a{number} {}\n", level(number - 1))).collect();
        yaml::documents(&format!("- &a0 x\n{rest}")).unwrap_err()
    };
    let wide = levels(30, &|last| format!("[{}]", format!("*a{last}, ").repeat(9)));
    let long = yaml::documents(&format!("- &a {}\n{}", "x".repeat(100_000), "- *a\n".repeat(50))).unwrap_err();
    let many = yaml::documents(&"---\n".repeat(100_001)).unwrap_err();
    assert!([wide, long, many].iter().all(|error| matches!(error, ManifestError::TooLarge { .. })));

    assert_eq!(levels(70, &|last| format!("[*a{last}]")), ManifestError::TooDeep { max: 64 });
    for nested in ["[".repeat(100_000), "- ".repeat(100_000), format!("{}x{}", "[".repeat(65), "]".repeat(65))] {
        assert_eq!(yaml::documents(&nested), Err(ManifestError::TooDeep { max: 64 }));
    }
    assert!(yaml::documents(&format!("{}x{}", "[".repeat(64), "]".repeat(64))).is_ok());
}

#[test]
fn each_mistake_is_named_with_its_place() {
    let terms = "spec:\n  amiSelectorTerms:\n  - id: ami-1\n";
    for (text, cause) in [
        (format!("{HEAD}spec:\n\tamiSelectorTerms: []"), "at line 4"),
        (format!("{HEAD}{terms}").replace("kind: ", "kind:\u{a0}"), "line 2 has a no-break space"),
        (format!("{HEAD}{terms}\u{a0}\u{a0}capacityReservationSelectorTerms: []"), "line 6 has a no-break space"),
        (format!("{HEAD}{terms}{HEAD}"), "line 6: \"apiVersion\" is given twice"),
        (format!("{HEAD}spec:\n  role: {{{{ .Values.role }}}}"), "line 4: a key is not text"),
        (format!("{HEAD}spec: !Ref terms"), "the tag \"!Ref\" is not understood"),
        (format!("{HEAD}spec: &a [*a]"), "inside its own anchor"),
        (format!("{HEAD}spec: {{<<: text}}"), "`<<` needs a mapping"),
        (format!("{HEAD}spec: {{amiFamily: AL2}}"), "no `spec.amiSelectorTerms`"),
        (format!("{HEAD}spec: text"), "no `spec.amiSelectorTerms`"),
        (format!("{HEAD}spec: {{amiSelectorTerms: {{id: ami-1}}}}"), "in `spec.amiSelectorTerms`: invalid type: map"),
        (format!("{HEAD}spec: {{amiSelectorTerms: [[ami-1]]}}"), "in `spec.amiSelectorTerms[0]`"),
        (format!("{HEAD}{terms}  - {{name: a, onwer: self}}"), "[1].onwer`: unknown field"),
        (format!("{HEAD}{terms}  - owner: self"), "in `spec.amiSelectorTerms[1]`: `owner` alone"),
        (format!("{HEAD}{terms}  capacityReservationSelectorTerms: [{{id: x}}]"), "SelectorTerms[0]`: \"x\" is not"),
        (format!("{HEAD}{terms}  capacityReservationSelectorTerm: []"), "did you mean `spec.capacityReservation"),
        (format!("{HEAD}{terms}capacityReservationSelectorTerms: []"), "did you mean `spec.capacityReservation"),
        (format!("{HEAD}spec: {{AMISelectorTerms: []}}"), "did you mean `spec.amiSelectorTerms`?"),
        (format!("apiVersion: karpenter.k8s.aws/v2\nkind: EC2NodeClass\n{terms}"), "write karpenter.k8s.aws/v1"),
        ("kind: NodePool\nmetadata: {name: web}".to_owned(), "found: \"NodePool/web\""),
        (terms.to_owned(), "found: \"(no kind)\""),
        ("# nothing\n".to_owned(), "found: none"),
    ] {
        let message = read(&text).unwrap_err().to_string();
        assert!(message.contains(cause), "{text}\n{message}");
    }
}

#[test]
fn the_lists_of_what_is_unused_are_bounded_and_count_the_rest() {
    let fields: String = (0..130).map(|number| format!("  {number}{}: x\n", "k".repeat(900))).collect();
    let objects = "---\nkind: NodePool\n".repeat(105);
    let report = read(&format!("{HEAD}spec:\n  amiSelectorTerms: [id: ami-1]\n{fields}{objects}")).unwrap().report;
    assert_eq!((report.unused_fields.len(), report.unused_objects.len(), report.unused_omitted), (100, 100, 35));
    assert!(report.unused_fields.iter().all(|field| field.len() == MAX_QUOTED_BYTES));
}

fn json_values() -> impl Strategy<Value = Value> {
    let text = r"[ -~é🚀\n\t]{0,6}";
    prop_oneof![Just(Value::Null), text.prop_map(Value::from)].prop_recursive(4, 30, 4, move |inner| {
        let members = prop::collection::btree_map("[a-c :#'\"]{0,3}", inner.clone(), 0..4);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), members.prop_map(Value::from_iter)]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn json_is_read_as_a_json_parser_reads_it(member in json_values()) {
        let value = json!({ "a": member });
        for text in [format!("{value}"), format!("{value:#}"), format!("{value:#}").replace("\n  ", "\r\n\t")] {
            prop_assert_eq!(yaml::documents(&text), Ok(vec![value.clone()]));
        }
    }

    #[test]
    fn a_damaged_manifest_gives_valid_terms_or_a_short_error(
        start in 0..KEPT.len(), removed in 0..20usize, inserted in r"[-:&*!|>\[\]{},#'\x22<\n\t a?é]{0,4}",
    ) {
        let text = format!("{}{inserted}{}", &KEPT[..start], KEPT.get(start + removed..).unwrap_or_default());
        match Parsed::read(&text, &WantedClass::TheOnly, None) {
            Ok(Parsed::Manifest(manifest)) => prop_assert!(manifest.spec.selectors().is_ok()),
            Ok(Parsed::Fields(fields)) => prop_assert!(fields.get("kind").is_none()),
            Err(error) => prop_assert!(error.to_string().len() < 1500),
        }
    }
}
