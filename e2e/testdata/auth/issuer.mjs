// Runs oidc-provider on loopback, with one client. Arguments: the package's lib URL, a certificate and its key.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

const [lib, cert, key] = process.argv.slice(2);
const { default: Provider } = await import(`${lib}/index.js`);
const { default: checkPKCE } = await import(`${lib}/helpers/pkce.js`);

const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) });
await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
const address = `https://127.0.0.1:${server.address().port}`;

const provider = new Provider(address, {
  clients: [{
    client_id: 'kube',
    client_secret: 'made-up-client-secret',
    token_endpoint_auth_method: 'client_secret_post',
    grant_types: ['urn:ietf:params:oauth:grant-type:device_code', 'refresh_token'],
    response_types: [],
    redirect_uris: [],
  }],
  jwks: { keys: [generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' })] },
  cookies: { keys: [randomUUID()] },
  features: { deviceFlow: { enabled: true } },
  claims: { email: ['email'], groups: ['groups'] },
  conformIdTokenClaims: false,
  rotateRefreshToken: true,
  findAccount: (_, accountId) => ({
    accountId,
    claims: () => ({ sub: accountId, email: `${accountId}@shop.test`, groups: ['test-admins'] }),
  }),
});

// As Keycloak can, give no token in the device flow without PKCE.
const challenges = new Map();
provider.use(async (ctx, next) => {
  await next();
  const form = ctx.oidc?.body ?? {};
  if (ctx.body?.device_code) {
    challenges.set(ctx.body.device_code, [form.code_challenge ?? 'none', form.code_challenge_method]);
  } else if (form.device_code && ctx.status === 200) {
    try {
      checkPKCE(form.code_verifier, ...challenges.get(form.device_code));
      console.log('PKCE was proved');
    } catch {
      ctx.status = 400;
      ctx.body = { error: 'invalid_grant', error_description: 'PKCE failed' };
    }
  }
});

server.on('request', provider.callback());
console.log(`${address} is listening`);
