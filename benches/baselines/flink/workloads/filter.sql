select id, device, val * qty as amount from readings where val >= 80 and qty > 50
