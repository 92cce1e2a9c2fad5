//! TLS to a server that takes nothing else from the reader, and wants a certificate of it.

use crate::support::{Authority, Database, Engine, MySqlServer, on_each_server};

on_each_server!(the_server_and_the_reader_are_both_verified);

const SCHEMA: &str = "CREATE TABLE t (id integer); INSERT INTO t VALUES (7)";

async fn the_server_and_the_reader_are_both_verified(engine: Engine) {
    let (authority, folder) = (Authority::new(), tempfile::tempdir().unwrap());
    let (certificate, key) = authority.issue("127.0.0.1");
    let files = [("ca", authority.pem()), ("cert", certificate), ("key", key)];
    let option = |(name, pem): &(&str, String)| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        format!("--ssl-{name}={}", folder.path().join(name).display())
    };
    let mysql = engine.is_mysql().then(|| MySqlServer::start(engine, &files.each_ref().map(option)));
    let database = Database::on(engine, mysql.as_ref(), SCHEMA).await.for_a_reader().await;
    let [verifying, off, authority_file] = if engine.is_mysql() {
        database.execute(&format!("ALTER USER {}@localhost REQUIRE X509", database.name)).await;
        ["ssl-mode=verify_identity", "ssl-mode=disabled", "ssl-ca"]
    } else {
        let server = database.server();
        files.iter().for_each(|(name, pem)| server.write(name, pem));
        server.write("postgresql.auto.conf", "ssl = on\nssl_ca_file = ca\nssl_cert_file = cert\nssl_key_file = key\n");
        server.write("pg_hba.conf", "hostssl all reader 127.0.0.1/32 cert\n");
        server.stop();
        server.start();
        ["sslmode=verify-full", "sslmode=disable", "sslrootcert"]
    };

    authority.write_files(&database, "ca", &["reader"]);
    Authority::new().write_files(&database, "other", &[]);
    // From another folder, to show that the files are found from the configuration's.
    let query = |url: &str, parameters: String| {
        let file =
            database.write("tls.toml", &format!("[database]\nurl = '{url}?{parameters}'\n[datasets.t]\npublic = true"));
        crate::support::run(&mut crate::support::command(&["query", "t", "{}", "--json", "--config", &file]))
    };
    let (url, me) = (&database.url, "sslcert=reader.pem&sslkey=reader.key");
    let answered = query(url, format!("{verifying}&{authority_file}=ca.pem&{me}"));
    assert!(answered.stdout.contains(r#"[{"id":7}]"#), "{answered:?}");
    let by_another_name = url.replace("127.0.0.1", "localhost");
    for (url, parameters, mentioning) in [
        (url, off.to_owned(), "cannot connect"),
        (url, format!("{verifying}&{authority_file}=ca.pem"), "cannot connect"),
        (url, format!("{verifying}&{authority_file}=other.pem&{me}"), "invalid peer certificate"),
        (url, format!("{authority_file}=other.pem&{me}"), "invalid peer certificate"),
        (&by_another_name, format!("{verifying}&{authority_file}=ca.pem&{me}"), "not valid for name"),
        (url, format!("{authority_file}=absent.pem"), "absent.pem"),
        (url, "ssl=true".to_owned(), "the parameter 'ssl' is unknown"),
    ] {
        let refused = query(url, parameters.clone());
        assert!(
            refused.code == Some(1) && refused.stderr.contains(mentioning) && !refused.stderr.contains("p%40ss"),
            "{parameters}: {refused:?}"
        );
    }
}
