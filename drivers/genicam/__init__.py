"""What all GenICam cameras share. A vendor's library supplies only a `Link`."""
