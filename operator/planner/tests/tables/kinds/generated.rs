//! Secrets that are made once.

use crate::world::prelude::*;

const KEYS: &str = "Secret csi/keys";
const TLS: &str = "Secret csi/tls";

fn keys() -> Value {
    json!({"name": "keys", "random": [{"key": "key"}]})
}

fn tls(days: u32) -> Value {
    json!({"name": "tls", "tls": {"ca": {"cert": "ca.crt"}, "certificates": [], "validDays": days}})
}

fn generating(entries: Value) -> World {
    let mut world = World::new(1);
    world.set_spec(json!({"generatedSecrets": entries}));
    world
}

fn with_keys() -> World {
    let mut world = generating(json!([keys()]));
    world.upgrade(&v1());
    world
}

#[test]
fn a_secret_is_generated_before_the_workloads() {
    let steps = generating(json!([keys()])).upgrade(&v1());
    let place = |name| steps.iter().position(|step| step.ends_with(name)).unwrap();
    assert!(place(KEYS) < place(CONTROLLER), "{steps:?}");
}

#[test]
fn p6_no_upgrade_rollback_or_restore_reaches_a_generated_secret() {
    let mut world = with_keys();
    let made = world.get(KEYS, "").clone();
    world.upgrade(&agent("v2"));
    world.pods("agent v3", Pods::Crash);
    world.release(&agent("v3"));
    world.settle();
    world.create_installation();
    world.set_spec(json!({"generatedSecrets": [keys()]}));
    world.upgrade(&agent("v2"));
    world.set_spec(json!({"generatedSecrets": []}));
    world.settle();
    assert_eq!(*world.get(KEYS, ""), made);
}

#[test]
fn a_lost_secret_is_reported_and_one_from_a_backup_is_used_as_it_is() {
    let mut world = with_keys();
    world.delete(KEYS);
    assert_eq!(world.run(300), NOTHING);
    world.assert_state("Stalled", "SecretLost");
    world.assert_says(&[KEYS, "holdfast.dev/retry"]);

    world.add(secret("keys", "b2xk"));
    assert_eq!(world.upgrade(&v1()), ["patch Secret csi/keys"]);
    assert_eq!(world.get(KEYS, "/data/key"), "b2xk");
}

#[test]
fn a_retry_makes_only_the_lost_secret_anew() {
    let mut world = generating(json!([keys(), tls(365)]));
    world.upgrade(&v1());
    world.delete(TLS);
    world.run(10);
    world.retry();
    assert_eq!(world.upgrade(&v1()), ["create Secret csi/tls"]);
}

#[test]
fn p6_a_retry_from_before_the_loss_was_reported_makes_no_new_keys() {
    let mut world = with_keys();
    world.retry();
    world.delete(KEYS);
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "SecretLost");
}

#[test]
fn a_secret_of_that_name_is_not_ours_unless_it_is_adopted() {
    let mut world = generating(json!([keys()]));
    world.add(secret("keys", "b2xk"));
    world.release(&v1());
    assert_eq!(world.run(10), NOTHING);
    world.assert_state("Stalled", "NotOwned");

    world.set_spec(json!({"adopt": "Unowned"}));
    world.upgrade(&v1());
    assert_eq!(world.get(KEYS, "/data/key"), "b2xk");
}

#[test]
fn a_key_that_is_added_later_is_a_warning_and_is_not_generated() {
    let mut world = with_keys();
    let wider = json!({"name": "keys", "random": [{"key": "key"}, {"key": "later"}]});
    world.set_spec(json!({"generatedSecrets": [wider]}));
    assert_eq!(world.upgrade(&v1()), NOTHING);
    world.assert_says(&[KEYS, "later"]);
}

#[test]
fn expiry_is_a_warning_for_the_last_thirty_days_and_ends_with_its_entry() {
    let day = 86_400;
    let mut world = generating(json!([tls(40)]));
    world.upgrade(&v1());
    world.run(9 * day);
    assert_eq!(world.status()["warnings"], Value::Null);
    world.run(2 * day);
    world.assert_state("Ready", "Installed");
    world.assert_says(&[TLS, "expire"]);
    assert!(world.status().at("/generatedSecrets/0/expires").is_string());

    world.set_spec(json!({"generatedSecrets": []}));
    world.run(1);
    assert_eq!(world.status()["warnings"], Value::Null);
    assert!(world.status().at("/generatedSecrets/0/expires").is_null());
}

#[test]
fn p8_one_that_another_controller_has_replaced_is_only_used_on_request() {
    let mut world = with_keys();
    world.delete(KEYS);
    let mut theirs = secret("keys", "bmV3");
    theirs.set("/metadata/ownerReferences", json!([{"apiVersion": "example.com/v1", "kind": "Orchestrator", "name": "csi", "uid": "theirs"}]));
    world.add(theirs);
    assert_eq!(world.run(300), NOTHING);
    world.assert_state("Stalled", "SecretLost");
    world.assert_says(&[KEYS, "Orchestrator csi"]);

    world.retry();
    assert_eq!(world.upgrade(&v1()), ["patch Secret csi/keys"]);
    assert_eq!(world.get(KEYS, "/data/key"), "bmV3");
}
