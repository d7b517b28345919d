//! Properties that hold for every declared attribute.

use ibscope_wire::attributes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_field_round_trips_and_leaves_the_others_alone(before in vec(any::<u8>(), 256), value: u64) {
        for (_, _, layout) in attributes() {
            for field in layout.fields {
                let mut after = before.clone();
                field.set(&mut after, value);
                prop_assert_eq!(field.get(&after), value & field.ceiling());
                for other in layout.fields.iter().filter(|other| *other != field) {
                    prop_assert_eq!(other.get(&after), other.get(&before));
                }
                field.set(&mut after, field.get(&before));
                prop_assert_eq!(&after, &before);
            }
        }
    }

    #[test]
    fn any_bytes_can_be_shown(bytes in vec(any::<u8>(), 0..300)) {
        for (_, _, layout) in attributes() {
            for (field, value) in layout.values(&bytes) {
                let json = serde_json::to_value(value)?;
                match field.form {
                    ibscope_wire::Form::Secret => prop_assert!(json.is_null()),
                    _ if json.is_number() => prop_assert_eq!(json.as_u64(), Some(field.get(&bytes))),
                    _ => prop_assert_eq!(json, value.to_string()),
                }
            }
        }
    }
}
