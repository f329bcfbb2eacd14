use std::collections::BTreeSet;

use chrono::TimeDelta;
use proptest::prelude::*;

use super::alias::KubernetesVersion;
use super::*;
use crate::model::selection::SelectorError;

fn at(seconds: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::seconds(seconds)
}

fn image(number: usize, name: &str, created: i64) -> Image {
    let id = ImageId::parse(&format!("ami-{number}")).unwrap();
    let name = name.to_owned();
    let architecture = "x86_64".to_owned();
    Image { id, name, owner_id: None, architecture, created_at: Some(at(created)), deprecated_at: None }
}

fn unpinned(image: &Image) -> SelectedImage<'_> {
    SelectedImage { image, variant: Variant::Unspecified, pinned: false }
}

fn alias(alias: &str, kubernetes: &str) -> Result<ImageSelector, SelectorError> {
    ImageSelector::parse("terms", &[ImageTerm { alias: Some(alias.into()), ..ImageTerm::default() }], Some(kubernetes))
}

#[track_caller]
fn assert_paths(text: &str, kubernetes: &str, expected: &[&str]) {
    let line = |(name, variants): (String, BTreeSet<Variant>)| {
        format!("{} {variants:?}", name.strip_prefix("/aws/service/").unwrap().strip_suffix("/image_id").unwrap())
    };
    let lines: BTreeSet<_> = alias(text, kubernetes).unwrap().parameters.into_iter().map(line).collect();
    assert_eq!(lines, expected.iter().map(ToString::to_string).collect());
}

#[test]
fn amazon_linux_aliases_name_the_published_parameters() {
    assert_paths(
        "al2@latest",
        "1.32",
        &[
            "eks/optimized-ami/1.32/amazon-linux-2/recommended {Standard}",
            "eks/optimized-ami/1.32/amazon-linux-2-arm64/recommended {Standard}",
            "eks/optimized-ami/1.32/amazon-linux-2-gpu/recommended {Nvidia, Neuron}",
        ],
    );
    assert_paths(
        "al2@v20240625",
        "1.9",
        &[
            "eks/optimized-ami/1.9/amazon-linux-2/amazon-eks-node-1.9-v20240625 {Standard}",
            "eks/optimized-ami/1.9/amazon-linux-2-arm64/amazon-eks-arm64-node-1.9-v20240625 {Standard}",
            "eks/optimized-ami/1.9/amazon-linux-2-gpu/amazon-eks-gpu-node-1.9-v20240625 {Nvidia, Neuron}",
        ],
    );
    let pinned = alias("al2023@v20240625", "v1.30.4-eks-a737599").unwrap().parameters;
    let name = "/aws/service/eks/optimized-ami/1.30/amazon-linux-2023/arm64/nvidia/\
                amazon-eks-node-al2023-arm64-nvidia-1.30-v20240625/image_id";
    assert_eq!((pinned.len(), &pinned[name]), (5, &[Variant::Nvidia].into()));
}

#[test]
fn bottlerocket_and_windows_aliases_name_the_published_parameters() {
    for (version, segment) in [("latest", "latest"), ("v1.20.0", "1.20.0"), ("1.20.0", "1.20.0")] {
        assert_paths(
            &format!("bottlerocket@{version}"),
            "1.32",
            &[
                &format!("bottlerocket/aws-k8s-1.32/x86_64/{segment} {{Standard, Neuron}}"),
                &format!("bottlerocket/aws-k8s-1.32/arm64/{segment} {{Standard}}"),
                &format!("bottlerocket/aws-k8s-1.32-nvidia/x86_64/{segment} {{Nvidia}}"),
                &format!("bottlerocket/aws-k8s-1.32-nvidia/arm64/{segment} {{Nvidia}}"),
            ],
        );
    }
    for (year, build) in [(2019, "10.0.17763"), (2022, "10.0.20348"), (2025, "10.0.26100")] {
        let path = format!("ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-1.35");
        assert_paths(
            &format!("windows{year}@latest"),
            "1.35",
            &[&format!("{path} {{Windows {{ build: {build:?} }}}}")],
        );
    }
}

#[test]
fn each_loser_is_told_the_first_rule_that_it_lost_on() {
    let images = [
        Image { created_at: Some(at(50) + TimeDelta::milliseconds(900)), ..image(1, "a", 0) },
        image(2, "b", 50),
        image(3, "b", 50),
        image(4, "z", 49),
        Image { deprecated_at: Some(at(100)), ..image(5, "z", 60) },
        Image { architecture: "x86_64_mac".into(), ..image(6, "z", 70) },
    ];
    let choice = choose(images.iter().map(unpinned), at(100));
    assert_eq!(choice.winners.iter().map(|winner| winner.image.id.as_str()).collect::<Vec<_>>(), ["ami-2"]);
    let losses: Vec<_> = choice.losers.iter().map(|loser| (loser.candidate.image.id.as_str(), loser.reason)).collect();
    let expected = [
        ("ami-6", Loss::UnsupportedArchitecture),
        ("ami-5", Loss::Deprecated),
        ("ami-1", Loss::LesserName),
        ("ami-3", Loss::GreaterId),
        ("ami-4", Loss::Older),
    ];
    assert_eq!(losses, expected);
    assert_eq!(choose(images.iter().map(unpinned), at(99)).winners[0].image.id.as_str(), "ami-5");
}

#[test]
fn a_winner_is_told_the_rule_that_decided_and_its_rival() {
    let deprecated = |image| Image { deprecated_at: Some(at(0)), ..image };
    for (rivals, reason, over) in [
        (vec![], WinReason::OnlyMatch, None),
        (vec![Image { architecture: "arm64".into(), ..image(2, "b", 40) }], WinReason::OnlyMatch, None),
        (vec![image(2, "b", 30), image(3, "b", 40)], WinReason::Newest, Some("ami-3")),
        (vec![deprecated(image(2, "b", 40))], WinReason::Newest, Some("ami-2")),
        (vec![deprecated(image(2, "b", 60)), image(3, "a", 50)], WinReason::NotDeprecated, Some("ami-2")),
        (vec![image(2, "a", 50), image(3, "z", 49)], WinReason::GreaterName, Some("ami-2")),
        (vec![image(2, "a", 50), image(3, "b", 50)], WinReason::LesserId, Some("ami-3")),
    ] {
        let images = [vec![image(1, "b", 50)], rivals].concat();
        let winner = choose(images.iter().map(unpinned), at(100)).winners.remove(0);
        let over = over.map(|id| ImageId::parse(id).unwrap());
        assert_eq!((winner.image.id.as_str(), winner.win), ("ami-1", Some(Win { reason, over })));
    }
}

#[test]
fn the_history_keeps_the_latest_twenty_changes() {
    let mut status = ClassStatus::default();
    for number in 0..25 {
        status.images = Finding::of(choose([unpinned(&image(number, "a", 0))], at(0)).winners);
        assert!(status.update(at(1)).is_some());
        assert!(status.update(at(2)).is_none());
    }
    let ids = |change: &ImageChange| [&change.added, &change.removed].map(|ids| ids.first().unwrap().to_string());
    assert_eq!((status.history.len(), ids(&status.history[0])), (20, ["ami-24".to_owned(), "ami-23".to_owned()]));
}

fn entries() -> impl Strategy<Value = Vec<(Image, bool)>> {
    let entry = ("[ab]", 0..3i64, "x86_64|arm64|i386", any::<bool>(), prop::bool::weighted(0.2));
    prop::collection::vec(entry, 0..10).prop_map(|entries| {
        let entry = |(number, (name, created, architecture, old, pinned)): (_, (String, _, _, bool, _))| {
            (Image { architecture, deprecated_at: old.then(|| at(0)), ..image(number, &name, created) }, pinned)
        };
        entries.into_iter().enumerate().map(entry).collect()
    })
}

fn term() -> impl Strategy<Value = ImageTerm> {
    let text = |pattern: &'static str| prop::option::weighted(0.3, pattern);
    let tags = prop::option::weighted(0.3, prop::collection::btree_map("[ab]", r"[ab*]", 0..3));
    (text("ami-[0-2]"), text("[ab*]"), text("self|amazon"), text("/[ab]"), tags).prop_map(
        |(id, name, owner, ssm_parameter, tags)| ImageTerm { id, name, owner, tags, alias: None, ssm_parameter },
    )
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_same_images_give_the_same_choice((entries, shuffled) in entries().prop_flat_map(|entries| {
        (Just(entries.clone()), Just([entries.clone(), entries].concat()).prop_shuffle())
    })) {
        let run = |entries: &[(Image, bool)]| {
            choose(entries.iter().map(|(image, pinned)| SelectedImage { pinned: *pinned, ..unpinned(image) }), at(5))
        };
        let choice = run(&entries);
        prop_assert_eq!(&choice, &run(&shuffled));
        prop_assert_eq!(choice.winners.len() + choice.losers.len(), entries.len());
        for (image, pinned) in entries.iter().filter(|(image, _)| image.architecture != "i386") {
            let rivals: Vec<_> = choice.winners.iter().filter(|won| won.image.architecture == image.architecture).collect();
            prop_assert!(rivals.iter().filter(|won| !won.pinned).count() <= 1);
            prop_assert!(!pinned || rivals.iter().any(|won| won.image == *image));
            let rank = |image: &Image| (image.deprecated_at.is_none(), image.created_at);
            prop_assert!(rivals.iter().any(|won| rank(&won.image) >= rank(image)));
        }
    }

    #[test]
    fn the_order_of_terms_does_not_change_a_selector(mut terms in prop::collection::vec(term(), 1..12)) {
        terms.retain(|term| ImageSelector::parse("terms", std::slice::from_ref(term), None).is_ok());
        let twice: Vec<_> = terms.iter().rev().chain(&terms).cloned().collect();
        let selector = ImageSelector::parse("terms", &terms, None);
        prop_assert_eq!(selector.is_ok(), !terms.is_empty());
        prop_assert_eq!(selector, ImageSelector::parse("terms", &twice, None));
    }

    #[test]
    fn an_alias_gives_plain_parameter_names_or_an_error(
        text in "(al2|al2023|bottlerocket|windows2022|.{0,3})@{0,2}(latest|v[0-9]{1,8}|[0-9v./@*-]{0,6}|.{0,4})",
    ) {
        match alias(&text, "1.32") {
            Ok(selector) => {
                prop_assert!(text.matches('@').count() == 1 && !selector.parameters.is_empty());
                let plain = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c));
                prop_assert!(selector.parameters.keys().all(|name| plain(name) && !name.contains("..")));
            }
            Err(cause) => prop_assert!(cause.to_string().starts_with("in `terms[0]`: alias ")),
        }
    }

    #[test]
    fn a_kubernetes_version_is_its_major_and_minor(major: u8, minor: u8, before in " ?v?", after in r"(\.[0-9](-eks-1a)?)?\s?") {
        let parsed = KubernetesVersion::parse(&format!("{before}{major}.{minor}{after}"));
        prop_assert_eq!(parsed.map(|version| version.to_string()), Ok(format!("{major}.{minor}")));
    }

    #[test]
    fn a_kubernetes_version_with_anything_else_is_refused(text in r"[0-9]{0,2}|1\.[0-9]{0,2}[a-z+/,é][0-9]?|\+1\.3") {
        prop_assert!(KubernetesVersion::parse(&text).is_err());
    }

    #[test]
    fn a_class_name_needs_no_escaping(text in "[a-c.-]{0,3}.?") {
        if let Ok(name) = ClassName::parse(&text) {
            prop_assert_eq!(name.as_str(), text.trim());
            prop_assert!(name.as_str().chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)));
            prop_assert!(!name.as_str().is_empty() && !name.as_str().starts_with(['.', '-']));
        }
    }
}
