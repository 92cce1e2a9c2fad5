//! A certificate authority of the test's own.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(crate) fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    /// Writes `own_name.pem`, and a `.pem` and a `.key` for each of `names`, into the database's folder.
    pub(crate) fn write_files(&self, database: &super::Database, own_name: &str, names: &[&str]) {
        database.write(&format!("{own_name}.pem"), &self.pem());
        for name in names {
            let (certificate, key) = self.issue(name);
            database.write(&format!("{name}.pem"), &certificate);
            database.write(&format!("{name}.key"), &key);
        }
    }

    /// A certificate for a host or a user, and its key, both in PEM.
    pub(crate) fn issue(&self, name: &str) -> (String, String) {
        let (mut params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        (params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }
}
