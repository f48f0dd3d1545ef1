// Garden's Kubernetes client, as a new Garden would use it for each line of input: {"file": ..., "context": ...}.
// It prints the uid of the kube-system namespace, which tells clusters apart, or else what went wrong.
// Argument: the URL of @kubernetes/client-node.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const { CoreV1Api, KubeConfig } = await import(process.argv[2]);

for await (const line of createInterface({ input: process.stdin })) {
  const { file, context } = JSON.parse(line);
  try {
    const config = new KubeConfig();
    config.loadFromString(readFileSync(file, "utf8"));
    config.setCurrentContext(context);
    if (!config.getCurrentCluster()) throw new Error("no such cluster");
    const namespace = await config.makeApiClient(CoreV1Api).readNamespace({ name: "kube-system" });
    console.log(namespace.metadata.uid);
  } catch (error) {
    console.log("failed:", error.code ?? JSON.stringify(error.message));
  }
}
