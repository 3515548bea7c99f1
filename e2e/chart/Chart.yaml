apiVersion: v2
name: sample
description: A small chart with what makes real ones hard
version: 1.0.0
