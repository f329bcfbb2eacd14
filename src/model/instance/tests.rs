use std::sync::Arc;

use proptest::prelude::*;

use super::change::ChangedFields;
use super::*;

pub fn id(number: usize) -> InstanceId {
    format!("i-{number:08x}").parse().unwrap()
}

pub fn record(records: &Records, number: usize, tags: &[(&str, &str)]) -> Arc<Instance> {
    let tag = |(key, value): &(&str, &str)| {
        format!("<item><key>{key}</key><value>{}</value></item>", quick_xml::escape::escape(*value))
    };
    let xml = format!(
        "<item><reservationId>r-{}</reservationId><ownerId>1</ownerId><instancesSet><item><instanceId>{}</instanceId>\
         <novel>1</novel><instanceState><name>running</name></instanceState><dnsName/><tagSet>{}</tagSet></item>\
         </instancesSet></item>",
        number / 2,
        id(number),
        String::from_iter(tags.iter().map(tag))
    );
    records.record_of(&xml, ReadBy::OtherRead).unwrap()
}

#[test]
fn a_record_keeps_unknown_fields_and_is_shared_until_it_changes() {
    let records = Records::new(10);
    let first = record(&records, 10, &[("k", "a"), ("l", "b")]);
    let xml = |is_first, is_last| {
        let mut kept = Vec::new();
        first.append_xml(&mut kept, is_first, is_last);
        String::from_utf8(kept).unwrap()
    };
    let own = xml(false, false);
    assert!(own.starts_with("<item><instanceId>i-0000000a</instanceId><novel>1</novel>"));
    let head = "<item><reservationId>r-5</reservationId><ownerId>1</ownerId><instancesSet>";
    assert_eq!(xml(true, true), format!("{head}{own}</instancesSet></item>"));
    assert_eq!(first.details().public_dns_name, None);
    assert!(Arc::ptr_eq(&first, &record(&records, 10, &[("k", "a"), ("l", "b")])));
    assert!(Arc::ptr_eq(&first, &record(&records, 10, &[("l", "b"), ("k", "a")])));
    assert_eq!(record(&records, 10, &[("k", "b"), ("l", "a")]).details().tags["k"], "b");
}

#[test]
fn a_listing_that_outlives_the_caches_shares_its_records_and_pays_for_those_that_are_replaced() {
    let records = Records::new(10);
    let listing = Listing::new(vec![record(&records, 1, &[])]);
    let while_latest = listing.own_bytes();
    records.forget_dropped();
    assert!(Arc::ptr_eq(&listing.instances()[0], &record(&records, 1, &[])));
    assert_eq!(listing.own_bytes(), while_latest);
    record(&records, 1, &[("k", "b")]);
    assert!(listing.own_bytes() > while_latest + listing.instances()[0].xml.frame.len());
}

#[test]
fn a_listing_pays_for_the_records_of_instances_that_are_gone() {
    let listing = Listing::new(vec![record(&Records::new(10), 1, &[])]);
    let while_listed = listing.own_bytes();
    listing.supersede_unless(|_| true);
    assert_eq!(listing.own_bytes(), while_listed);
    listing.supersede_unless(|_| false);
    assert!(listing.own_bytes() > while_listed + listing.instances()[0].xml.frame.len());
}

#[test]
fn grouping_brings_the_instances_of_a_reservation_together_where_its_first_one_stood() {
    let records = Records::new(10);
    let grouped = Listing::grouped([5, 2, 0, 4, 3].map(|number| record(&records, number, &[])).into());
    assert_eq!(Vec::from_iter(grouped.instances().iter().map(|instance| instance.id)), [5, 4, 2, 3, 0].map(id));
}

#[test]
fn the_index_finds_exactly_the_instances_that_have_a_value() {
    let records = Records::new(10);
    // Gaps of one, two and three bytes.
    let steps = [3, 200, 17_000];
    let all = (0..17_001).map(|number| {
        let keys = Vec::from_iter(steps.iter().filter(|step| number % *step == 0).map(|step| format!("every-{step}")));
        let name = format!("node-{number}");
        record(&records, number, &Vec::from_iter(keys.iter().map(|key| (&**key, "yes")).chain([("Name", &*name)])))
    });
    let inventory = Inventory::new(Listing::new(all.collect()), None);
    let select = |name: &str, value: &str| {
        let (filters, _) = FilterSet::new(vec![(name.into(), vec![value.into()])]).unwrap().split();
        Vec::from_iter(inventory.select(&filters, || false).unwrap().instances().iter().map(|instance| instance.id))
    };
    for step in steps {
        let expected = Vec::from_iter((0..17_001).step_by(step).map(id));
        assert_eq!(select(&format!("tag:every-{step}"), "yes"), expected);
        assert_eq!(select("tag-key", &format!("every-{step}")), expected);
    }
    assert_eq!(select("tag:Name", "node-16999"), [id(16_999)]);
    assert_eq!(select("tag:Name", "*e-1*99*9"), [1999, 10_999, 11_999, 12_999, 13_999, 14_999, 15_999, 16_999].map(id));
    assert_eq!(select("tag-key", "*17000*"), [0, 17_000].map(id));
    assert_eq!(select("reservation-id", "r-70"), [140, 141].map(id));
}

#[test]
fn the_public_address_of_a_secondary_private_one_is_recorded_and_found() {
    let records = Records::new(10);
    let before = record(&records, 1, &[]);
    let interfaces = "<networkInterfaceSet><item><privateIpAddressesSet><item><privateIpAddress>10.0.0.9</privateIpAddress>\
        <association><publicIp>198.18.0.9</publicIp></association></item></privateIpAddressesSet></item></networkInterfaceSet>";
    let after =
        records.record_of(&before.xml.unpack().unwrap().replace("<dnsName/>", interfaces), ReadBy::Crawl).unwrap();
    let fields = ChangedFields::between(Some(&before.details()), Some(&after.details())).unwrap();
    assert_eq!(fields.addresses.unwrap().new, ["10.0.0.9", "198.18.0.9"]);
    assert!(LocalFilters::for_address("198.18.0.9".parse().unwrap()).iter().any(|filters| filters.lists(&after)));
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// Each edit of a crawl gives an instance a value or takes it out, and swaps it with another.
    #[test]
    fn an_index_that_is_carried_from_crawl_to_crawl_finds_what_a_scan_finds(
        crawls in prop::collection::vec(prop::collection::vec((0..48_usize, 0..21_usize, 0..48_usize), 0..4), 1..6)
    ) {
        let records = Records::new(100);
        let with = |number: usize, value: usize| record(&records, number, &[("k", &value.to_string())]);
        let mut slots = Vec::from_iter((0..48).map(|number| (number, (number < 40).then(|| with(number, number % 20)))));
        let mut earlier = None;
        for edits in crawls {
            for (slot, value, other) in edits {
                slots[slot].1 = (value > 2).then(|| with(slots[slot].0, value));
                slots.swap(slot, other);
            }
            let listing = Listing::new(slots.iter().filter_map(|(_, record)| record.clone()).collect());
            let inventory = Inventory::new(listing.clone(), earlier.as_ref());
            for value in 0..21 {
                let (filters, _) = FilterSet::new(vec![("tag:k".into(), vec![value.to_string()])]).unwrap().split();
                let selected = inventory.select(&filters, || false).unwrap();
                let scanned = listing.instances().iter().filter(|instance| filters.lists(instance));
                prop_assert!(selected.instances().iter().map(Arc::as_ptr).eq(scanned.map(Arc::as_ptr)));
            }
            earlier = Some(inventory);
        }
    }

    #[test]
    fn any_tag_value_survives(value in "[ -~é测🚀]{0,30}") {
        let instance = record(&Records::new(10), 1, &[("k", &value)]);
        prop_assert_eq!(&instance.details().tags["k"], &value);
        prop_assert!(instance.attributes.any(&Attributes::tag_prefix("k").unwrap(), |kept| kept == value));
    }
}
