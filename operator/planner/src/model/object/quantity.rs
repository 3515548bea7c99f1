//! Kubernetes' quantities, such as `100m` and `2Gi`, and what a pod asks for in them.

use serde_json::Value;

use super::json::Json;

/// Zero if there is none. A float is exact enough to compare with a quota or a node.
pub fn quantity(value: &Value) -> f64 {
    let Some(text) = value.as_str() else {
        return value.as_f64().unwrap_or_default();
    };
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &text.as_bytes()[number.len()..] {
        b"n" => 1e-9,
        b"u" => 1e-6,
        b"m" => 1e-3,
        [prefix, binary @ ..] => {
            let power = b"KMGTPE"
                .iter()
                .position(|it| it.eq_ignore_ascii_case(prefix));
            let base: f64 = if binary.is_empty() { 1000.0 } else { 1024.0 };
            power.map_or(0.0, |power| base.powi(power as i32 + 1))
        }
        [] => 1.0,
    };
    number.parse::<f64>().unwrap_or_default() * unit
}

/// The `requests` or `limits` of a pod spec for one resource, as the scheduler and quotas add them up.
pub fn of_pod(spec: &Value, bound: &str, resource: &str) -> f64 {
    let amount = |container: &Value| {
        let stated = |bound| container["resources"][bound].get(resource);
        // A request that is left out defaults to the limit.
        stated(bound).or(stated("limits")).map_or(0.0, quantity)
    };
    let (sidecars, init): (Vec<_>, Vec<_>) = (spec.items("/initContainers").iter())
        .partition(|container| container.text("/restartPolicy") == "Always");
    let running = spec.items("/containers").iter().chain(sidecars);
    (init.into_iter().map(amount)).fold(running.map(amount).sum(), f64::max)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_of_a_quantity_is_read() {
        let read = json!(["250m", "2", 3, "1.5Ki", "2k", "1M", "1e3", "1Gi", null]);
        let read = Vec::from_iter(read.items("").iter().map(quantity));
        assert_eq!(
            read,
            [0.25, 2.0, 3.0, 1536.0, 2e3, 1e6, 1e3, 1073741824.0, 0.0]
        );
    }

    #[test]
    fn containers_add_up_and_an_init_container_counts_alone() {
        let asks = |bound: &str, cpu: u8| json!({"resources": {bound: {"cpu": cpu}}});
        let mut spec = json!({"containers": [asks("requests", 1), asks("limits", 2)]});
        assert_eq!(of_pod(&spec, "requests", "cpu"), 3.0);
        assert_eq!(of_pod(&spec, "limits", "cpu"), 2.0);
        spec.set("/initContainers", json!([asks("requests", 5)]));
        assert_eq!(of_pod(&spec, "requests", "cpu"), 5.0);
    }
}
