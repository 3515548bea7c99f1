//! Warns of what is dropped where a list repeats a key. A Service that names a dropped port gets its number.

use holdfast_planner::model::object::{
    Kind, Manifest,
    json::Json,
    references,
    repeats::{self, Dropped},
};

use super::Object;

pub fn report(objects: &mut [Object], warnings: &mut Vec<String>) {
    let mut ports = Vec::new();
    for object in objects
        .iter()
        .filter(|it| it.key().class().pod_spec().is_some())
    {
        for dropped in repeats::resolve(&mut object.value.clone()) {
            warnings.push(format!("{}: {dropped}", object.key()));
            if let Dropped::PortName { name, number, .. } = dropped {
                ports.push((Manifest::new(object.value.clone()), name, number));
            }
        }
    }
    for (workload, name, number) in ports {
        for service in objects
            .iter_mut()
            .filter(|it| it.key().class() == Kind::Service)
        {
            let selects_it = references::serves(&workload, &Manifest::new(service.value.clone()));
            for index in 0..service.value.items("/spec/ports").len() {
                let target = format!("/spec/ports/{index}/targetPort");
                if selects_it && service.value.text(&target) == name {
                    service.value.set(&target, number);
                }
            }
        }
    }
}
