# Generated from crds/src by `cargo xtask codegen`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: installations.holdfast.dev
spec:
  group: holdfast.dev
  names:
    categories:
    - holdfast
    kind: Installation
    plural: installations
    singular: installation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.current.number
      name: Current
      type: integer
    - jsonPath: .status.target.number
      name: Target
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A cluster add-on that Holdfast installs, upgrades and keeps whole.
        properties:
          spec:
            description: The add-on's manifests, how they are fitted to this cluster, and how they are upgraded.
            properties:
              adopt:
                default: Never
                description: |-
                  What to do about an object that already exists: `Never` refuses to install, and `Unowned`
                  takes it over unless it belongs to another Installation.
                enum:
                - Never
                - Unowned
                type: string
              checks:
                description: What an install or an upgrade has to pass, beside the built-in checks.
                items:
                  description: A check of your own.
                  properties:
                    helmTests:
                      description: Runs the chart's `test` hooks once all pods are updated. It has no settings.
                      nullable: true
                      type: object
                    job:
                      description: A Job that has to complete.
                      nullable: true
                      properties:
                        namespace:
                          description: Where it runs. By default, in `spec.namespace`.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        perNode:
                          default: false
                          description: Whether it runs on each canary, rather than once when all pods are updated.
                          type: boolean
                        spec:
                          description: The Job's spec. `restartPolicy` defaults to `Never`, and `backoffLimit` to 1.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - spec
                      type: object
                    name:
                      description: Its name in messages.
                      maxLength: 30
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    object:
                      description: What objects of the add-on have to say of themselves.
                      nullable: true
                      properties:
                        failed:
                          description: One that is true when an object has failed, so that there is no point in waiting.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        healthy:
                          description: A CEL expression on `metadata`, `spec` and `status` that is true when an object is healthy.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        target:
                          description: The objects, among those of the manifests.
                          minProperties: 1
                          properties:
                            annotationSelector:
                              description: A selector on annotations, in the same form.
                              nullable: true
                              type: string
                            group:
                              description: A regular expression for the whole API group.
                              nullable: true
                              type: string
                            kind:
                              description: A regular expression for the whole kind.
                              nullable: true
                              type: string
                            labelSelector:
                              description: A selector on labels, such as `app=csi,tier!=windows`.
                              nullable: true
                              type: string
                            name:
                              description: A regular expression for the whole name.
                              nullable: true
                              type: string
                            namespace:
                              description: A regular expression for the whole namespace.
                              nullable: true
                              type: string
                            version:
                              description: A regular expression for the whole API version.
                              nullable: true
                              type: string
                          type: object
                      required:
                      - healthy
                      - target
                      type: object
                    prometheus:
                      description: A query whose result has to be within bounds.
                      nullable: true
                      properties:
                        address:
                          description: The server's URL, without `/api/v1`.
                          maxLength: 2048
                          pattern: ^https?://[^\s?#]+$
                          type: string
                        max:
                          description: The greatest value that a sample may have.
                          format: double
                          nullable: true
                          type: number
                        min:
                          description: The least value that a sample may have.
                          format: double
                          nullable: true
                          type: number
                        query:
                          description: An instant query. Between quotes, `$node` stands for a canary's name.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - address
                      - query
                      type: object
                      x-kubernetes-validations:
                      - message: a prometheus check needs min or max
                        rule: has(self.min) || has(self.max)
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a check has exactly one of job, object, prometheus and helmTests
                    rule: '[has(self.job), has(self.object), has(self.prometheus), has(self.helmTests)].exists_one(set, set)'
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              deletionPolicy:
                default: Delete
                description: |-
                  What deleting the Installation does: `Delete` removes the add-on but keeps CRDs, Namespaces,
                  volumes and generated Secrets, `Purge` removes those too, and `Orphan` leaves it all running.
                enum:
                - Delete
                - Orphan
                - Purge
                type: string
              dependsOn:
                description: |-
                  Installations that must be Ready before this one is installed or upgraded. Repairs do not
                  wait for them.
                items:
                  description: Another Installation.
                  properties:
                    name:
                      description: Its name.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
              exclude:
                description: Objects of the manifests to leave out.
                items:
                  description: Selects the objects that match all the fields given, as a Kustomize target does.
                  minProperties: 1
                  properties:
                    annotationSelector:
                      description: A selector on annotations, in the same form.
                      nullable: true
                      type: string
                    group:
                      description: A regular expression for the whole API group.
                      nullable: true
                      type: string
                    kind:
                      description: A regular expression for the whole kind.
                      nullable: true
                      type: string
                    labelSelector:
                      description: A selector on labels, such as `app=csi,tier!=windows`.
                      nullable: true
                      type: string
                    name:
                      description: A regular expression for the whole name.
                      nullable: true
                      type: string
                    namespace:
                      description: A regular expression for the whole namespace.
                      nullable: true
                      type: string
                    version:
                      description: A regular expression for the whole API version.
                      nullable: true
                      type: string
                  type: object
                maxItems: 256
                type: array
              generatedSecrets:
                description: Secrets that Holdfast makes once and never changes.
                items:
                  description: A Secret of random keys, certificates, or both.
                  properties:
                    name:
                      description: The Secret's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      description: The Secret's namespace. By default, `spec.namespace`.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    random:
                      description: Keys with random values.
                      items:
                        description: One random value.
                        properties:
                          bytes:
                            default: 32
                            description: How many random bytes it holds.
                            format: int32
                            maximum: 4096.0
                            minimum: 8.0
                            type: integer
                          encoding:
                            default: Base64
                            description: 'The form in which a pod reads those bytes: `Base64`, `Hex` or `Raw`.'
                            enum:
                            - Base64
                            - Hex
                            - Raw
                            type: string
                          key:
                            description: Its key in the Secret.
                            pattern: ^[-._a-zA-Z0-9]{1,253}$
                            type: string
                        required:
                        - key
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - key
                      x-kubernetes-list-type: map
                    tls:
                      description: A certificate authority and the certificates that it signs.
                      nullable: true
                      properties:
                        ca:
                          description: Where the authority goes in the Secret.
                          properties:
                            cert:
                              description: The key for its certificate.
                              pattern: ^[-._a-zA-Z0-9]{1,253}$
                              type: string
                            key:
                              description: The key for its private key. If unset, the private key is thrown away.
                              nullable: true
                              pattern: ^[-._a-zA-Z0-9]{1,253}$
                              type: string
                          required:
                          - cert
                          type: object
                        certificates:
                          description: The certificates to sign.
                          items:
                            description: One signed certificate.
                            properties:
                              cert:
                                description: The key in the Secret for the certificate.
                                pattern: ^[-._a-zA-Z0-9]{1,253}$
                                type: string
                              key:
                                description: The key in the Secret for its private key.
                                pattern: ^[-._a-zA-Z0-9]{1,253}$
                                type: string
                              names:
                                description: The DNS names or IP addresses that it is for. The first is also its common name.
                                items:
                                  pattern: ^[-A-Za-z0-9_.:*]{1,253}$
                                  type: string
                                maxItems: 32
                                minItems: 1
                                type: array
                              usage:
                                default: Server
                                description: 'Which end of a connection it is for: `Server` or `Client`.'
                                enum:
                                - Server
                                - Client
                                type: string
                            required:
                            - cert
                            - key
                            - names
                            type: object
                          maxItems: 16
                          minItems: 1
                          type: array
                        validDays:
                          default: 3650
                          description: For how many days all of them are valid.
                          format: int32
                          maximum: 36500.0
                          minimum: 1.0
                          type: integer
                      required:
                      - ca
                      - certificates
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a generated Secret needs random or tls
                    rule: (has(self.random) && size(self.random) > 0) || has(self.tls)
                maxItems: 32
                type: array
              ignore:
                description: Fields that are set when an object is created, and then left to others.
                items:
                  description: Fields that belong to someone else once the object exists.
                  properties:
                    paths:
                      description: JSON pointers, such as `/spec/replicas`.
                      items:
                        maxLength: 512
                        pattern: ^(/([^/~]|~[01])+)+$
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    target:
                      description: The objects concerned.
                      minProperties: 1
                      properties:
                        annotationSelector:
                          description: A selector on annotations, in the same form.
                          nullable: true
                          type: string
                        group:
                          description: A regular expression for the whole API group.
                          nullable: true
                          type: string
                        kind:
                          description: A regular expression for the whole kind.
                          nullable: true
                          type: string
                        labelSelector:
                          description: A selector on labels, such as `app=csi,tier!=windows`.
                          nullable: true
                          type: string
                        name:
                          description: A regular expression for the whole name.
                          nullable: true
                          type: string
                        namespace:
                          description: A regular expression for the whole namespace.
                          nullable: true
                          type: string
                        version:
                          description: A regular expression for the whole API version.
                          nullable: true
                          type: string
                      type: object
                  required:
                  - paths
                  - target
                  type: object
                maxItems: 256
                type: array
              images:
                description: Changes to container images, as in Kustomize.
                items:
                  description: A change to every container that uses an image.
                  properties:
                    digest:
                      description: The digest to pin.
                      maxLength: 160
                      nullable: true
                      pattern: ^[a-z0-9]+:[0-9a-f]{32,}$
                      type: string
                    name:
                      description: The image as the manifests name it, without tag or digest.
                      maxLength: 512
                      minLength: 1
                      type: string
                    newName:
                      description: The name to use instead.
                      maxLength: 512
                      nullable: true
                      pattern: ^[^\s@]+$
                      type: string
                    newTag:
                      description: The tag to use instead.
                      nullable: true
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]{0,127}$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: an images entry needs newName, newTag or digest
                    rule: has(self.newName) || has(self.newTag) || has(self.digest)
                maxItems: 256
                type: array
              mirrors:
                description: Registries to pull from instead of those in the manifests. The longest match wins.
                items:
                  description: Replaces the start of image names and keeps the rest of the path.
                  properties:
                    from:
                      description: A registry, with or without a path, such as `registry.k8s.io` or `docker.io/calico`.
                      maxLength: 512
                      pattern: ^[-A-Za-z0-9.]+(:[0-9]+)?(/[-a-z0-9_.]+)*/?$
                      type: string
                    to:
                      description: What takes its place, such as `mirror.example.com/k8s`.
                      maxLength: 512
                      pattern: ^[-A-Za-z0-9.]+(:[0-9]+)?(/[-a-z0-9_.]+)*/?$
                      type: string
                  required:
                  - from
                  - to
                  type: object
                maxItems: 64
                type: array
              namespace:
                default: default
                description: The namespace of objects that name none. It cannot be changed.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: namespace is immutable
                  rule: self == oldSelf
              patches:
                description: Changes to the manifests, as in Kustomize. They are made in order.
                items:
                  description: A strategic merge patch or a JSON 6902 patch.
                  properties:
                    patch:
                      description: The patch, as YAML or JSON.
                      minLength: 1
                      type: string
                    target:
                      description: The objects to patch. A strategic merge patch may name its object by itself instead.
                      minProperties: 1
                      nullable: true
                      properties:
                        annotationSelector:
                          description: A selector on annotations, in the same form.
                          nullable: true
                          type: string
                        group:
                          description: A regular expression for the whole API group.
                          nullable: true
                          type: string
                        kind:
                          description: A regular expression for the whole kind.
                          nullable: true
                          type: string
                        labelSelector:
                          description: A selector on labels, such as `app=csi,tier!=windows`.
                          nullable: true
                          type: string
                        name:
                          description: A regular expression for the whole name.
                          nullable: true
                          type: string
                        namespace:
                          description: A regular expression for the whole namespace.
                          nullable: true
                          type: string
                        version:
                          description: A regular expression for the whole API version.
                          nullable: true
                          type: string
                      type: object
                  required:
                  - patch
                  type: object
                maxItems: 256
                type: array
              serviceAccount:
                description: The account as which sources are read and objects are written. By default, the operator's.
                nullable: true
                properties:
                  name:
                    description: Its name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  namespace:
                    description: Its namespace.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                - namespace
                type: object
              sources:
                description: Where the manifests come from. They are read in order.
                items:
                  description: One source of manifests.
                  properties:
                    bundle:
                      description: A folder inside the operator's image.
                      nullable: true
                      properties:
                        name:
                          description: The folder's name.
                          maxLength: 253
                          pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                          type: string
                      required:
                      - name
                      type: object
                    configMap:
                      description: A ConfigMap. All its keys are read, sorted by name; those that end in `.gz` are gzip.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        namespace:
                          description: Its namespace.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                    digest:
                      description: Holds an install or upgrade until the source's content has this digest.
                      nullable: true
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    helm:
                      description: A Helm chart, which is rendered once for each version and values.
                      nullable: true
                      properties:
                        bundle:
                          description: A folder inside the operator's image that is a chart, or holds one `.tgz`.
                          nullable: true
                          properties:
                            name:
                              description: The folder's name.
                              maxLength: 253
                              pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                              type: string
                          required:
                          - name
                          type: object
                        chart:
                          description: The chart's name in the repository.
                          maxLength: 253
                          nullable: true
                          pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                          type: string
                        configMap:
                          description: A ConfigMap with one key that ends in `.tgz`.
                          nullable: true
                          properties:
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            namespace:
                              description: Its namespace.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          - namespace
                          type: object
                        pullSecret:
                          description: A Secret with `username` and `password` or with `.dockerconfigjson`, and for a private CA `ca.crt`.
                          nullable: true
                          properties:
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            namespace:
                              description: Its namespace.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          - namespace
                          type: object
                        releaseName:
                          description: '`.Release.Name`. By default, the Installation''s name.'
                          maxLength: 53
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        repository:
                          description: '`https://charts.example.com`, or `oci://registry.example.com/charts`.'
                          maxLength: 512
                          nullable: true
                          pattern: ^(https?|oci)://[^\s@]+$
                          type: string
                        values:
                          description: Values that win over those.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFrom:
                          description: Files of values, of which a later one wins.
                          items:
                            description: A file of values in a ConfigMap or a Secret.
                            properties:
                              configMap:
                                description: A ConfigMap.
                                nullable: true
                                properties:
                                  name:
                                    description: Its name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                  namespace:
                                    description: Its namespace.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                required:
                                - name
                                - namespace
                                type: object
                              key:
                                description: Its key. By default, `values.yaml`.
                                maxLength: 253
                                minLength: 1
                                nullable: true
                                type: string
                              secret:
                                description: A Secret.
                                nullable: true
                                properties:
                                  name:
                                    description: Its name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                  namespace:
                                    description: Its namespace.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                required:
                                - name
                                - namespace
                                type: object
                            type: object
                            x-kubernetes-validations:
                            - message: values come from exactly one of configMap and secret
                              rule: has(self.configMap) != has(self.secret)
                          maxItems: 16
                          type: array
                        version:
                          description: Its exact version.
                          maxLength: 128
                          nullable: true
                          pattern: ^v?[0-9][-+A-Za-z0-9.]*$
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: a chart has exactly one of repository, bundle and configMap
                        rule: '[has(self.repository), has(self.bundle), has(self.configMap)].exists_one(set, set)'
                      - message: repository, chart and version go together
                        rule: has(self.repository) == has(self.chart) && has(self.repository) == has(self.version)
                    inline:
                      description: Multi-document YAML or JSON.
                      nullable: true
                      type: string
                    oci:
                      description: An artifact in a registry, as `flux push artifact` and `oras push` write it.
                      nullable: true
                      properties:
                        image:
                          description: '`registry/repository:tag` or `registry/repository@sha256:...`.'
                          maxLength: 512
                          minLength: 1
                          pattern: ^\S+$
                          type: string
                        pullSecret:
                          description: A Secret of type `kubernetes.io/dockerconfigjson` with credentials for the registry.
                          nullable: true
                          properties:
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            namespace:
                              description: Its namespace.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          - namespace
                          type: object
                      required:
                      - image
                      type: object
                    secret:
                      description: A Secret, read in the same way as a ConfigMap.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        namespace:
                          description: Its namespace.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                    url:
                      description: A file of manifests on a web server.
                      nullable: true
                      properties:
                        address:
                          description: An `https` or `http` address.
                          maxLength: 2048
                          pattern: ^https?://[^\s/@]+(/\S*)?$
                          type: string
                      required:
                      - address
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: a source has exactly one of inline, configMap, secret, bundle, oci, helm and url
                    rule: '[has(self.inline), has(self.configMap), has(self.secret), has(self.bundle), has(self.oci), has(self.helm), has(self.url)].exists_one(set, set)'
                maxItems: 512
                minItems: 1
                type: array
              suspend:
                default: false
                description: Stops upgrades and repairs. A rollout begins no further node.
                type: boolean
              upgrade:
                default: {}
                description: How a new revision is rolled out.
                properties:
                  deploymentStrategy:
                    default: Recreate
                    description: |-
                      The strategy of Deployments that state none: `Recreate`, so that two releases of a
                      controller never run together, or `AsWritten`, which leaves Kubernetes' default.
                    enum:
                    - Recreate
                    - AsWritten
                    type: string
                  nodes:
                    default: {}
                    description: How DaemonSets are rolled.
                    properties:
                      batch:
                        description: |-
                          How many nodes are updated at a time: a count or a percentage. By default, the DaemonSet's
                          `maxUnavailable`, or its `maxSurge` if it has one.
                        maximum: 1000000.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: batch must be more than zero
                          rule: 'type(self) == int ? self > 0 : self != ''0%'''
                      canary:
                        description: |-
                          How many nodes are updated and soaked before any other: a count or a percentage. By default,
                          all that `canarySelector` matches, or else one batch.
                        maximum: 1000000.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: canary must be more than zero
                          rule: 'type(self) == int ? self > 0 : self != ''0%'''
                      canarySelector:
                        description: The nodes from which the canaries are taken.
                        nullable: true
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                            items:
                              description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector applies to.
                                  type: string
                                operator:
                                  description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                      drain:
                        default: Never
                        description: |-
                          What happens before a node's agent restarts: `Never` does nothing, `Users` cordons the node and evicts
                          the pods that use the add-on, `All` evicts as `kubectl drain` does, and `Wait` updates a node once someone
                          else has cordoned it and its users are gone.
                        enum:
                        - Never
                        - Users
                        - All
                        - Wait
                        type: string
                      drainSelector:
                        description: Pods that count as users, beside those with the add-on's volumes or devices. An empty one selects none.
                        nullable: true
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                            items:
                              description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector applies to.
                                  type: string
                                operator:
                                  description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                      maxUnreachable:
                        default: 10%
                        description: 'How many nodes that are down may be skipped: a count, or a percentage that rounds up.'
                        maximum: 1000000.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                      promotion:
                        default: Automatic
                        description: |-
                          What follows the canaries' soak: `Automatic` goes on, and `Manual` waits until the annotation
                          `holdfast.dev/promote` names the revision.
                        enum:
                        - Automatic
                        - Manual
                        type: string
                      soak:
                        default: 10s
                        description: How long the first updated pods must run without a restart before the rollout goes on.
                        maxLength: 48
                        pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                        type: string
                      topologyKey:
                        description: |-
                          A node label, such as `topology.kubernetes.io/zone`. The nodes with one value of it are all
                          updated before those with the next.
                        maxLength: 317
                        nullable: true
                        pattern: ^([-a-z0-9.]+/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                        type: string
                    type: object
                  onFailure:
                    default: Rollback
                    description: |-
                      What follows a failure: `Rollback` returns to the last healthy revision, and `Halt` stops
                      where it is.
                    enum:
                    - Rollback
                    - Halt
                    type: string
                  probation:
                    default: 10m
                    description: |-
                      For how long after an upgrade it is still rolled back if its pods fail on two nodes, or a whole
                      workload does. `0s` turns that off.
                    maxLength: 48
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                    type: string
                  replace:
                    default: Safe
                    description: |-
                      When an immutable field changes, whether the object is deleted and created again: `Never`,
                      `Safe` (where that costs no more than an update of it would) or `Always`. `Always` also allows a
                      release that leaves out what is still needed, such as the pods of a Service.
                    enum:
                    - Never
                    - Safe
                    - Always
                    type: string
                  skipChecks:
                    description: The built-in checks to leave out.
                    items:
                      enum:
                      - CsiRegistration
                      - DevicePlugin
                      - PodNetwork
                      - Neighbours
                      - Endpoints
                      type: string
                    maxItems: 16
                    type: array
                  startLimit:
                    description: |-
                      How long a new pod may take to turn Ready once a serving pod has been stopped for it. By
                      default, the longest of a fifth of `timeout`, what the pod's probes allow, and three times what
                      the old pod took.
                    maxLength: 48
                    nullable: true
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                    type: string
                    x-kubernetes-validations:
                    - message: startLimit must be at least 1s
                      rule: duration(self) >= duration('1s')
                  timeout:
                    default: 10m
                    description: How long a rollout may go without progress before it has failed.
                    maxLength: 48
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                    type: string
                    x-kubernetes-validations:
                    - message: timeout must be at least 1s
                      rule: duration(self) >= duration('1s')
                  windows:
                    description: |-
                      When an upgrade, and each node's turn in it, may begin. By default, at any time. Repairs, rollbacks
                      and first installs never wait.
                    items:
                      description: A time of the week.
                      properties:
                        days:
                          description: The days on which it opens. By default, every day.
                          items:
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                            type: string
                          maxItems: 7
                          type: array
                        from:
                          description: When it opens, as in `"22:00"`.
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                          type: string
                        timeZone:
                          description: A name such as `Europe/Berlin`. By default, `UTC`.
                          maxLength: 64
                          nullable: true
                          type: string
                        to:
                          description: When it closes. That is on the next day unless it is later than `from`.
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                          type: string
                      required:
                      - from
                      - to
                      type: object
                    maxItems: 32
                    type: array
                type: object
            required:
            - sources
            type: object
          status:
            default:
              observedGeneration: -1
            description: What is installed, and what the operator is doing about it.
            nullable: true
            properties:
              batch:
                description: The writes that may be in flight. A new leader voids them before it acts.
                items:
                  description: A write that a leader has announced.
                  properties:
                    apiVersion:
                      description: The object's API version.
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                    resourceVersion:
                      description: The resourceVersion that the write depends on. Unset for a create.
                      nullable: true
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                type: array
              conditions:
                description: |-
                  `Ready`, `Reconciling` and `Stalled`, as kstatus defines them, and `Holding`, which is true
                  while objects are kept because they are in use.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              current:
                description: The last revision that became healthy.
                nullable: true
                properties:
                  digest:
                    description: The digest of its rendered objects.
                    type: string
                  number:
                    description: Its number, which is never reused.
                    format: int64
                    type: integer
                required:
                - digest
                - number
                type: object
              daemonSets:
                description: The progress of each DaemonSet that has nodes left to update.
                items:
                  description: Where the nodes of one DaemonSet stand. Each node is counted once.
                  properties:
                    failed:
                      default: 0
                      description: Nodes whose new pod has failed.
                      format: int32
                      type: integer
                    failedNodes:
                      description: The first 10 failed nodes.
                      items:
                        type: string
                      type: array
                    name:
                      default: ''
                      description: Its name.
                      type: string
                    namespace:
                      default: ''
                      description: Its namespace.
                      type: string
                    skipped:
                      default: 0
                      description: Nodes that are down, and are updated when they return.
                      format: int32
                      type: integer
                    skippedNodes:
                      description: The first 10 skipped nodes.
                      items:
                        type: string
                      type: array
                    soaking:
                      default: 0
                      description: Nodes that have been reached, and whose new pod is starting or soaking.
                      format: int32
                      type: integer
                    soakingNodes:
                      description: The first 10 soaking nodes.
                      items:
                        type: string
                      type: array
                    updated:
                      default: 0
                      description: Nodes whose new pod is healthy.
                      format: int32
                      type: integer
                    waiting:
                      default: 0
                      description: Nodes that still run an old pod.
                      format: int32
                      type: integer
                  type: object
                type: array
              failure:
                description: Why the target revision failed.
                nullable: true
                properties:
                  halted:
                    description: Whether going back would do harm too, so that only a person may ask for it.
                    type: boolean
                  message:
                    default: ''
                    description: The cause.
                    type: string
                  requested:
                    description: Whether a person has asked for the rollback.
                    type: boolean
                  rollback:
                    default: false
                    description: Whether the operator has turned back to the current revision.
                    type: boolean
                type: object
              generatedSecrets:
                description: The Secrets that have been generated.
                items:
                  description: A generated Secret.
                  properties:
                    expires:
                      description: When its certificates expire.
                      format: date-time
                      nullable: true
                      type: string
                    name:
                      default: ''
                      description: Its name.
                      type: string
                    namespace:
                      default: ''
                      description: Its namespace.
                      type: string
                  type: object
                type: array
              held:
                description: Objects that are no longer wanted but are still in use. The first 50 are listed.
                items:
                  description: An object that is kept because it is in use.
                  properties:
                    by:
                      description: What uses it.
                      type: string
                    object:
                      description: The object.
                      type: string
                  required:
                  - by
                  - object
                  type: object
                type: array
              kept:
                description: |-
                  Objects that are no longer wanted but hold data or are marked to be kept, so that only `Purge`
                  removes them. The first 50 are listed.
                items:
                  type: string
                type: array
              leader:
                description: The identity of that leader.
                type: string
              ledger:
                description: The operator's own records.
                properties:
                  adopting:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: By the Installation that has them, a short digest of the name of each object that this one waits to adopt.
                    type: object
                  checks:
                    description: The checks of the rollout under way.
                    properties:
                      canaries:
                        additionalProperties:
                          description: The canaries of a DaemonSet. Until they have passed, its template is that of the current revision.
                          properties:
                            creating:
                              description: Whether the new template has to stand, as a canary's pod is about to be made.
                              type: boolean
                            hash:
                              description: The `controller-revision-hash` of their pods.
                              type: string
                            manifest:
                              default: ''
                              description: A digest of the manifest that they try.
                              type: string
                            nodes:
                              description: The nodes that are meant to have such a pod.
                              items:
                                type: string
                              type: array
                            passed:
                              description: Whether they have passed.
                              type: boolean
                            since:
                              description: From when such a pod on any other node is replaced. It is unset where a node affinity keeps them off.
                              format: date-time
                              nullable: true
                              type: string
                          type: object
                        description: By DaemonSet, as `namespace/name`, how far its canaries are.
                        type: object
                      kinds:
                        description: The kinds, `Pod` or `Job`, of which checks may have left objects.
                        items:
                          type: string
                        type: array
                      nodes:
                        description: The nodes that are being updated, until they have passed.
                        items:
                          description: What a node could do before its pod of a DaemonSet was stopped.
                          properties:
                            csiNodeVersion:
                              description: The resourceVersion of the CSINode that said so.
                              type: string
                            daemonSet:
                              default: ''
                              description: The DaemonSet, as `namespace/name`.
                              type: string
                            devices:
                              description: The extended resources that were allocatable.
                              items:
                                type: string
                              type: array
                            drivers:
                              description: The add-on's CSI drivers that were registered.
                              items:
                                type: string
                              type: array
                            name:
                              default: ''
                              description: The node.
                              type: string
                            neighbours:
                              description: A short digest of the UID of each of others' pods that was steadily Ready.
                              items:
                                type: string
                              type: array
                            network:
                              description: Whether a new pod got a sandbox.
                              type: boolean
                            pod:
                              default: ''
                              description: The UID of the pod that was stopped, or a digest in its place if the node had none.
                              type: string
                            probeSeconds:
                              description: How long their probes take to notice a fault, in seconds.
                              format: int64
                              type: integer
                          type: object
                        type: array
                      passed:
                        description: A digest of each run of one of `spec.checks` that has passed.
                        items:
                          type: string
                        type: array
                      provenIn:
                        additionalProperties:
                          format: int64
                          type: integer
                        description: By DaemonSet that has no pods in the current revision, the last revision in which its canaries have passed.
                        type: object
                    type: object
                  completedJobs:
                    additionalProperties:
                      type: string
                    description: For each Job that has completed, the digest of its manifest.
                    type: object
                  draining:
                    description: Whether a node may be marked as being drained for this Installation.
                    type: boolean
                  emptyFiles:
                    description: The files and keys of the sources that were empty when a revision was last accepted.
                    items:
                      type: string
                    type: array
                  event:
                    description: The newest Event.
                    nullable: true
                    properties:
                      subject:
                        default: ''
                        description: A digest of the state that it reports. The same state is not reported twice in a row.
                        type: string
                      time:
                        description: Its time. The next Event is at least a second later, so that kubectl sorts them right.
                        format: date-time
                        nullable: true
                        type: string
                    type: object
                  heldBack:
                    description: The digest of what the spec asked for then, if that was still waiting to be rolled out.
                    nullable: true
                    type: string
                  hooks:
                    description: The hooks that run now, or next.
                    nullable: true
                    properties:
                      begun:
                        description: Whether its time has come.
                        type: boolean
                      done:
                        description: How many of its hooks have succeeded.
                        format: int32
                        type: integer
                      event:
                        default: pre-install
                        description: Helm's name for the event.
                        enum:
                        - pre-install
                        - post-install
                        - pre-upgrade
                        - post-upgrade
                        - pre-rollback
                        - post-rollback
                        - pre-delete
                        - post-delete
                        - test
                        type: string
                      failure:
                        description: Why the next one has failed.
                        nullable: true
                        type: string
                      id:
                        default: ''
                        description: The objects of this run have it in their label `holdfast.dev/hook`.
                        type: string
                    type: object
                  inputs:
                    description: A digest of what the target was made from, less the content of tags and URLs.
                    nullable: true
                    type: string
                  irreversible:
                    additionalProperties:
                      description: Fields of one object that keep the values which a failed revision gave them.
                      properties:
                        fields:
                          default: []
                          description: The fields, as JSON pointers.
                          items:
                            type: string
                          type: array
                        manifest:
                          default: ''
                          description: A digest of the manifest that they differ from.
                          type: string
                      type: object
                    description: By the UID of their object, the changes that a rollback could not undo.
                    type: object
                  kinds:
                    description: The kinds of which this Installation may have objects.
                    items:
                      description: A kind, at one API version.
                      properties:
                        apiVersion:
                          description: The API version.
                          type: string
                        kind:
                          description: The kind.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      type: object
                    type: array
                  namespaceFields:
                    description: The labels and annotations that were set on Namespaces which are not this Installation's.
                    items:
                      description: A label or an annotation that was set on a Namespace.
                      properties:
                        before:
                          description: The value that it had, which it gets back when the manifest drops it.
                          nullable: true
                          type: string
                        field:
                          default: ''
                          description: The label or annotation, as a JSON pointer.
                          type: string
                        namespace:
                          default: ''
                          description: The Namespace's name.
                          type: string
                      type: object
                    type: array
                  pullCheck:
                    description: The check that new images pull, while it runs or waits to run again.
                    nullable: true
                    properties:
                      failures:
                        default: 0
                        description: How often it has failed.
                        format: int32
                        type: integer
                      message:
                        description: What the last failure was.
                        nullable: true
                        type: string
                      skipped:
                        description: Why the check could not be made, if it could not.
                        nullable: true
                        type: string
                      start:
                        description: When the present try began, or the next one begins.
                        format: date-time
                        nullable: true
                        type: string
                      subject:
                        default: ''
                        description: A digest of what is being checked.
                        type: string
                    type: object
                  reading:
                    description: Whether that is not known yet, as the sources of a new spec are being read.
                    type: boolean
                  replaced:
                    description: The objects that this upgrade has replaced, and that its rollback may replace again.
                    items:
                      type: string
                    type: array
                  retry:
                    description: The last value of the annotation `holdfast.dev/retry` that was acted on.
                    nullable: true
                    type: string
                  rollback:
                    description: The last value of the annotation `holdfast.dev/rollback` that was acted on.
                    nullable: true
                    type: string
                  seals:
                    description: A short digest of each object as it was written, by which drift is seen without reading it.
                    type: string
                  staleJobs:
                    description: The UIDs of Jobs that are to run again.
                    items:
                      type: string
                    type: array
                  uids:
                    additionalProperties:
                      type: string
                    description: The UIDs of ServiceAccounts and webhook configurations, by which a replaced one is seen.
                    type: object
                  waiting:
                    description: What is wrong, while no rollout's time-out runs.
                    nullable: true
                    properties:
                      reason:
                        default: ''
                        description: The reason of the conditions.
                        type: string
                      since:
                        description: When it began.
                        format: date-time
                        nullable: true
                        type: string
                    type: object
                  workloads:
                    additionalProperties:
                      description: How a workload was before an upgrade.
                      properties:
                        ready:
                          description: How many of its pods were Ready.
                          format: int32
                          type: integer
                        startSeconds:
                          description: How long those had taken to turn Ready, in seconds.
                          format: int64
                          type: integer
                        unhealthy:
                          description: The node of each pod that was unhealthy. It is empty for a pod that had none, or was missing.
                          items:
                            type: string
                          type: array
                      type: object
                    description: How the workloads were before the upgrade that is under way.
                    type: object
                type: object
              observedGeneration:
                default: -1
                description: The generation of the spec that the conditions are about, or -1 before the first.
                format: int64
                type: integer
              operatorVersion:
                description: The version of the operator that manages this Installation.
                type: string
              probation:
                description: The last upgrade, while its revision is the current one.
                nullable: true
                properties:
                  migration:
                    description: Why the add-on may have migrated its data, so that only a person may take it back.
                    nullable: true
                    type: string
                  previous:
                    default: 0
                    description: The number of the revision before it.
                    format: int64
                    type: integer
                  since:
                    description: When the upgrade ended.
                    format: date-time
                    nullable: true
                    type: string
                  unhealthy:
                    description: The nodes on which a pod was unhealthy before it.
                    items:
                      type: string
                    type: array
                  workloads:
                    description: The workloads that it changed.
                    items:
                      type: string
                    type: array
                type: object
              revisions:
                description: The stored revisions, oldest first.
                items:
                  description: A stored revision.
                  properties:
                    charts:
                      description: The charts that it was rendered from.
                      items:
                        description: A release of a chart.
                        properties:
                          name:
                            default: ''
                            description: The chart's name.
                            type: string
                          version:
                            default: ''
                            description: Its version.
                            type: string
                        type: object
                      type: array
                    digest:
                      default: ''
                      description: The digest of its rendered objects.
                      type: string
                    failure:
                      description: Why it failed, if it did.
                      nullable: true
                      type: string
                    healthy:
                      description: When it first became healthy, if it did.
                      format: date-time
                      nullable: true
                      type: string
                    needed:
                      default: Nothing
                      description: |-
                        What of it is still needed: `Whole`, `Rights` (a pod uses one of its accounts), `Schemas`
                        (its CRD versions are still served) or `Nothing`.
                      enum:
                      - Nothing
                      - Schemas
                      - Rights
                      - Whole
                      type: string
                    number:
                      default: 0
                      description: Its number, which is never reused.
                      format: int64
                      type: integer
                    recorded:
                      description: When it was stored.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
              rollout:
                description: The rollout or rollback under way.
                nullable: true
                properties:
                  failingOpen:
                    additionalProperties:
                      type: boolean
                    description: |-
                      The add-on's webhooks that fail open, as they were down and in the way of a rollback or a fix.
                      True for one whose pods have yet to serve; the others fail open until the rollout ends.
                    type: object
                  podsMissing:
                    description: Since when a workload has lacked pods that its controller should have made.
                    format: date-time
                    nullable: true
                    type: string
                  progress:
                    default: 0
                    description: The most progress that it has made, in objects and pods.
                    format: int64
                    type: integer
                  progressed:
                    description: When it last made progress. Unset while it waits for a person.
                    format: date-time
                    nullable: true
                    type: string
                  pulled:
                    description: Whether the checks of pods and images that need this revision's own objects are behind it.
                    type: boolean
                  started:
                    description: When it began.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              target:
                description: The revision that is being rolled out, or that failed. Otherwise, the current one.
                nullable: true
                properties:
                  digest:
                    description: The digest of its rendered objects.
                    type: string
                  number:
                    description: Its number, which is never reused.
                    format: int64
                    type: integer
                required:
                - digest
                - number
                type: object
              term:
                description: The term of the leader that has taken this Installation over.
                format: int64
                type: integer
              tombstones:
                description: Creates that got no answer, and so may still arrive.
                items:
                  description: A write that a leader has announced.
                  properties:
                    apiVersion:
                      description: The object's API version.
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                    resourceVersion:
                      description: The resourceVersion that the write depends on. Unset for a create.
                      nullable: true
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                type: array
              warnings:
                description: What deserves a look but stops nothing, such as a patch that matches no object.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: Installation
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 63 characters, as it becomes a label value
          rule: size(self.metadata.name) <= 63
        - message: an Installation cannot depend on itself
          rule: '!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, d.name != self.metadata.name)'
    served: true
    storage: true
    subresources:
      status: {}
