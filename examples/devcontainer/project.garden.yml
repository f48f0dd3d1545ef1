apiVersion: garden.io/v2
kind: Project
name: example
environments:
  - name: dev
providers:
  - name: terraform
    initRoot: infra
    version: null
  - name: kubernetes
    dependencies: [terraform]
    context: ${providers.terraform.outputs.context}
    # The live kubeconfig where unwilt is installed, and Terraform's own file where it is not.
    kubeconfig:
      $if: ${(local.env.UNWILT_KUBECONFIG || "") contains (local.projectPath + "/.unwilt/")}
      $then: .unwilt/${environment.name}.kubeconfig
      $else: infra/${providers.terraform.outputs.kubeconfig_path}
    preInit:
      runScript: '[ -z "$UNWILT_KUBECONFIG" ] || unwilt kubeconfig --keep-clusters'
