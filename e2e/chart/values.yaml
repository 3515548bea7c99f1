tag: v1
hookTag: v1
greeting: hello
