package toolkit

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// transportSecurity serves the PEM files TOOLS_TLS_CERT and TOOLS_TLS_KEY, if set, to callers from TOOLS_CLIENT_CA, if set.
func transportSecurity() (credentials.TransportCredentials, error) {
	certFile, keyFile, authorityFile := os.Getenv("TOOLS_TLS_CERT"), os.Getenv("TOOLS_TLS_KEY"), os.Getenv("TOOLS_CLIENT_CA")
	if certFile+keyFile+authorityFile == "" {
		return insecure.NewCredentials(), nil
	}
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("TOOLS_TLS_CERT and TOOLS_TLS_KEY: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}}
	if authorityFile != "" {
		authority, err := os.ReadFile(authorityFile)
		if err != nil {
			return nil, err
		}
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(authority) {
			return nil, fmt.Errorf("%s is not a certificate in PEM", authorityFile)
		}
	}
	return credentials.NewTLS(config), nil
}
