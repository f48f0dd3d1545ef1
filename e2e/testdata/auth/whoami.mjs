// Answers each line of input, {file, context, dir, env}, as a new Garden process would: it loads the kubeconfig, and
// asks the cluster who it is. One process plays them all, since the library takes over half a second to load.
// Argument: the URL of @kubernetes/client-node.
import { createInterface } from "node:readline";

const { AuthenticationV1Api, KubeConfig } = await import(process.argv[2]);

async function ask({ file, context, dir, env }) {
  process.chdir(dir);
  process.env = env;
  const config = new KubeConfig();
  config.loadFromFile(file);
  if (context) config.setCurrentContext(context);
  const api = config.makeApiClient(AuthenticationV1Api);
  const answer = await api.createSelfSubjectReviewWithHttpInfo({ body: {} });
  return { user: answer.data.status.userInfo.username, said: answer.headers.warning };
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await ask(JSON.parse(line)).catch((error) => ({ said: error.message }))));
}
