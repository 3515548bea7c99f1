//! Leaves out the objects that `spec.exclude` selects.

use holdfast_crds::Target;
use holdfast_planner::model::object::Matcher;

use super::Object;

pub fn apply(
    targets: &[Target],
    objects: &mut Vec<Object>,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let mut matchers = Vec::new();
    for (index, target) in targets.iter().enumerate() {
        let target = Matcher::new(target).map_err(|e| format!("exclude[{index}]: {e}"))?;
        if !objects.iter().any(|object| object.matches(&target)) {
            warnings.push(format!("exclude[{index}] ({target}) matches no object"));
        }
        matchers.push(target);
    }
    objects.retain(|object| !matchers.iter().any(|target| object.matches(target)));
    Ok(())
}
