image: example.com/operator:1
