apiVersion: v2
name: agent
description: The node agent of the tutorial
version: 1.0.0
