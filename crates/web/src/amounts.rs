//! Amounts of resources in a request's body.

use std::collections::BTreeMap;

use creel_model::{MEMORY, ResourceIndex, ResourceTypes, VCORES};

use crate::{Field, WebError};

const LIST: &str = "resourceInformations";

/// Takes the form in which Hadoop writes amounts, and also a field named after a resource.
pub fn read_amounts(
    field: Field<'_>,
    types: &ResourceTypes,
) -> Result<BTreeMap<ResourceIndex, u64>, WebError> {
    let mut given = Vec::new();
    for item in field.object()?.get(LIST).listed("resourceInformation")? {
        let (value, units) =
            (item.get("value").require::<String>()?, item.get("units").parse::<String>()?);
        given.push((item.get("name").require::<String>()?, value + &units.unwrap_or_default()));
    }
    // These come last, so that they count where memory or vcores are given twice.
    for (name, value) in field.fields().filter(|(name, value)| *name != LIST && value.is_given()) {
        let name = match name {
            "memory" => MEMORY,
            "vCores" => VCORES,
            other => other,
        };
        given.push((name.to_owned(), value.require()?));
    }
    // As over RPC, a client may list every type that it knows.
    given.retain(|(name, amount)| amount != "0" || types.find(name).is_some());
    let parse = |(name, amount): &(String, String)| {
        let refusal = |why| WebError::bad_request(format!("resource {name}={amount}: {why}"));
        types.parse_amount(name, amount).map_err(refusal)
    };
    given.iter().map(parse).collect()
}
