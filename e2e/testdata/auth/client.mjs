// A client that loads its kubeconfig once, as Garden does, and prints the status of one request after another.
// Arguments: the URL of @kubernetes/client-node, and the kubeconfig.
import { setTimeout as rest } from "node:timers/promises";

const [library, file] = process.argv.slice(2);
const { CoreV1Api, KubeConfig } = await import(library);
const config = new KubeConfig();
config.loadFromFile(file);
const api = config.makeApiClient(CoreV1Api);

for (;;) {
  try {
    await api.readNamespace({ name: "default" });
    console.log(200);
  } catch (error) {
    console.log(error.code ?? JSON.stringify(error.message));
  }
  await rest(500);
}
