//! The names and keys of derived relations.

use serde_json::{Value, json};

use crate::support::{Database, Engine, Host, Topology, on_each_engine};

on_each_engine!(names_follow_the_keys);

const SCHEMA: &str = r#"
    CREATE TABLE port (id integer PRIMARY KEY, "HubId" integer REFERENCES port (id), name text);
    CREATE TABLE ship (id integer PRIMARY KEY, port text, "PORT_ID" integer REFERENCES port (id));
    CREATE TABLE trip (
        id integer PRIMARY KEY, from_id integer REFERENCES port (id), to_id integer REFERENCES port (id),
        captain integer REFERENCES ship (id), FOREIGN KEY (to_id) REFERENCES port (id));
    CREATE TABLE berth (ship_id integer REFERENCES ship (id), port_id integer REFERENCES port (id), since date, PRIMARY KEY (ship_id, port_id));
    CREATE TABLE ban (ship_id integer REFERENCES ship (id), trip_id integer REFERENCES trip (id), owner text, PRIMARY KEY (ship_id, trip_id));
    CREATE TABLE shelf (aisle integer, slot integer, holds text, PRIMARY KEY (aisle, slot));
    CREATE TABLE jar (s integer, a integer, FOREIGN KEY (a, s) REFERENCES shelf (aisle, slot));
    INSERT INTO port VALUES (1, NULL, 'hub'), (2, 1, 'spoke');
    INSERT INTO trip VALUES (1, 1, 2, NULL);
    INSERT INTO shelf VALUES (1, 2, 'jam'), (2, 1, 'oil'), (1, 1, 'tea'), (2, 2, 'salt');
    INSERT INTO jar VALUES (2, 1);"#;

const DATASETS: &str = r#"
    [datasets]
    ports = { table = "port", public = true }
    portNames = { table = "port", public = true, only = ["name", "HubId"] }
    ships = { table = "ship", public = true }
    trips = { table = "trip", public = true, exclude = ["captainRef"] }
    shelves = { table = "shelf", public = true }
    jars = { table = "jar", public = true, exclude = ["a"] }"#;

async fn names_follow_the_keys(engine: Engine) {
    // Only MySQL needs to be told which columns a key refers to.
    let schema = if engine.is_mysql() { SCHEMA.to_owned() } else { SCHEMA.replace("ship (id)", "ship") };
    let database = Database::new(engine, &schema).await.for_a_reader().await;
    let host = Host::start(&database, DATASETS, Topology::OneProcess);
    let relations = async |dataset| {
        let described = host.describe(dataset).await;
        let line = |(name, relation): (&String, &Value)| {
            format!("{name} {} {}", relation["dataset"], relation["on"]).replace('"', "")
        };
        described["relations"].as_object().unwrap().iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(
        relations("ports").await,
        [
            "hub ports [hubId,id]",
            "portsByHub ports [id,hubId]",
            "ships ships [id,portId]",
            "tripsByFrom trips [id,fromId]",
            "tripsByTo trips [id,toId]",
            "shipsViaBerth ships [id,id]",
        ]
    );
    assert_eq!(relations("portNames").await, ["hub ports [hubId,id]"]);
    // `ban` has an owner and is no dataset, so it joins nothing.
    assert_eq!(
        relations("ships").await,
        ["portIdRef ports [portId,id]", "trips trips [id,captain]", "ports ports [id,id]"]
    );
    assert_eq!(relations("trips").await, ["from ports [fromId,id]", "to ports [toId,id]"]);
    assert_eq!(host.query("trips", r#"{"select": ["to.hub.name"]}"#).await.column(), json!(["hub"]));
    assert_eq!(host.query("jars", r#"{"select": ["sRef.holds"]}"#).await.column(), json!(["jam"]));
}
