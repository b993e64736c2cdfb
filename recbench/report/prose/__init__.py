"""What a report says in words: captions, the protocol with its references, and the verdict."""
