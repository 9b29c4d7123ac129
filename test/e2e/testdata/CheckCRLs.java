import java.io.FileInputStream;
import java.security.cert.*;
import java.util.*;

// CheckCRLs BUNDLE GOOD REVOKED CRLFILE... fails unless each file of CRLs passes the one certificate and revokes the other.
public class CheckCRLs {
    public static void main(String[] args) throws Exception {
        CertificateFactory factory = CertificateFactory.getInstance("X.509");
        List<? extends Certificate> chain = new ArrayList<>(factory.generateCertificates(new FileInputStream(args[0])));
        CertPath good = factory.generateCertPath(List.of(factory.generateCertificate(new FileInputStream(args[1])), chain.get(0)));
        CertPath revoked = factory.generateCertPath(List.of(factory.generateCertificate(new FileInputStream(args[2])), chain.get(0)));
        CertPathValidator validator = CertPathValidator.getInstance("PKIX");
        int longest = 0;
        for (String file : Arrays.copyOfRange(args, 3, args.length)) {
            Collection<? extends CRL> crls = factory.generateCRLs(new FileInputStream(file));
            longest = Math.max(longest, ((X509CRL) crls.iterator().next()).getRevokedCertificates().size());
            PKIXParameters parameters = new PKIXParameters(Set.of(new TrustAnchor((X509Certificate) chain.get(1), null)));
            parameters.addCertStore(CertStore.getInstance("Collection", new CollectionCertStoreParameters(crls)));
            validator.validate(good, parameters);
            try {
                validator.validate(revoked, parameters);
                throw new AssertionError(file + " passes the revoked certificate");
            } catch (CertPathValidatorException e) {
                if (e.getReason() != CertPathValidatorException.BasicReason.REVOKED) throw e;
            }
        }
        System.out.println((args.length - 3) + " files; the longest CRL has " + longest + " serials");
    }
}
