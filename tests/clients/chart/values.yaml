image: app:1
greeting: hello
ingress: true
