//! An entity of version 1 as it arrives. It is read before the one thread that writes gets it.

use creel_model::ContainerId;
use creel_timeline::{Application, Attempt, Container, Entity};

use super::entities::subject_of;

const MAX_KIND_BYTES: usize = 256;
const MAX_ID_BYTES: usize = 1024;

pub(crate) struct Record {
    pub(super) kind: String,
    pub(super) id: String,
    pub(super) content: Content,
}

pub(super) enum Content {
    Container(ContainerId, Container),
    Entity(Entity),
    Unreadable(String),
}

pub(super) fn check_names(kind: &str, id: &str) -> Result<(), String> {
    let is_valid = |name: &str, most| (1..=most).contains(&name.len()) && !name.contains('\0');
    let problem = || {
        format!(
            "it needs a type of up to {MAX_KIND_BYTES} bytes, and an id of up to {MAX_ID_BYTES}"
        )
    };
    (is_valid(kind, MAX_KIND_BYTES) && is_valid(id, MAX_ID_BYTES)).then_some(()).ok_or_else(problem)
}

pub(super) fn is_the_managers(kind: &str) -> bool {
    [Application::KIND, Attempt::KIND, Container::KIND].contains(&kind)
}

impl Record {
    pub(crate) fn read(json: &str) -> Self {
        match serde_json::from_str::<Entity>(json) {
            Ok(entity) => Self {
                kind: entity.kind.clone(),
                id: entity.id.clone(),
                content: Content::of(entity),
            },
            Err(why) => {
                let loose: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
                let name = |keys: [&str; 2]| {
                    keys.iter().find_map(|key| loose[key].as_str()).unwrap_or_default().to_owned()
                };
                Self {
                    kind: name(["entitytype", "entityType"]),
                    id: name(["entity", "entityId"]),
                    content: Content::Unreadable(why.to_string()),
                }
            }
        }
    }
}

impl Content {
    fn of(entity: Entity) -> Self {
        if let Err(why) = check_names(&entity.kind, &entity.id) {
            Self::Unreadable(why)
        } else if let Some(id) = entity.id.parse().ok().filter(|_| entity.kind == Container::KIND) {
            Self::Container(id, Container::from_entity(&entity))
        } else if is_the_managers(&entity.kind) && subject_of(&entity.kind, &entity.id).is_none() {
            Self::Unreadable("its id is not of its type".to_owned())
        } else {
            Self::Entity(entity)
        }
    }
}
