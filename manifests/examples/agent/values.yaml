tag: v1
# Makes the agent exit this many seconds after each start.
crashAfter: null
