apiVersion: v1
clusters:
- cluster:
    server: https://prod.invalid
  name: prod
- cluster:
    server: https://staging.invalid
  name: staging
contexts:
- context:
    cluster: prod
    user: prod
  name: by-hand
- context:
    cluster: prod
    user: prod
  name: prod
- context:
    cluster: staging
    namespace: shop
    user: staging
  name: staging
current-context: staging
extensions:
- extension:
    contexts:
      prod:
        command: sh
      staging:
        command: sh
    current: staging
    sources:
    - '@HOME@/.kube/config'
  name: unwilt
kind: Config
users:
- name: prod
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: sh
- name: staging
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: sh
